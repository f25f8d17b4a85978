//! Every test here drives the real executable, in a home of its own.

mod builtins;
mod catalog;
mod config;
mod daemon;
mod repl;
mod support;
mod transports;
