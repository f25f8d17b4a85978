//! A rule, and a call or a command line to match it against.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| clotho_gateway_core::fuzz_rules(&String::from_utf8_lossy(input)));
