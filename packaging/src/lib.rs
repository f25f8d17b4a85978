//! Getting clotho onto a machine and keeping it running there.
//!
//! This crate is internal to clotho. Programs use `clotho-gateway`.

mod service;

pub use service::service;
