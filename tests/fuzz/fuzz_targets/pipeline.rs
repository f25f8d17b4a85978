//! A pipeline's script.

#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| clotho_gateway_engine::fuzz_pipeline(&String::from_utf8_lossy(input)));
