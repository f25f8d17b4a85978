//! A publisher's `server.json`.

#![no_main]

mod support;

support::mutate_as_json!("server_json");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    support::block_on(clotho_gateway_engine::fuzz_server_json(&String::from_utf8_lossy(input), support::folder()));
});
