//! A model's reply, in each API and in any chunks.

#![no_main]

mod support;

support::mutate_as_json!("provider");

libfuzzer_sys::fuzz_target!(|input: &[u8]| support::block_on(clotho_gateway_engine::fuzz_provider(input)));
