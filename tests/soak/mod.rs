//! Every kind of work, again and again: all at once while things go wrong, and each alone to find a slow leak.

mod callers;
mod disruptions;
mod heap;
mod leaks;
mod page;
mod setup;
mod workloads;
