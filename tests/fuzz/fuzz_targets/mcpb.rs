//! A publisher's `.mcpb` bundle. Checksums stop most changes to a zip, so an input is a listing from which one is made:
//! `{"manifest": {…}, "entries": [{"name", "text", "mode"}], "damage": [{"from_end", "byte"}]}`.

#![no_main]

mod support;

use flate2::Crc;
use serde_json::{Value, json};

const REGULAR_FILE: u64 = 0o100_644;

support::mutate_as_json!("mcpb");

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(listing) = serde_json::from_slice::<Value>(input) else { return };
    let items = |key: &str| listing[key].as_array().into_iter().flatten();

    let manifest = json!({"name": "manifest.json", "text": listing["manifest"].to_string()});
    let mut zip = zip_of(&Vec::from_iter([&manifest].into_iter().chain(items("entries"))));
    for damage in items("damage") {
        let number = |key: &str| damage[key].as_u64().unwrap_or_default() as usize;
        let position = zip.len() - 1 - number("from_end") % zip.len();
        zip[position] = number("byte") as u8;
    }
    support::block_on(clotho_gateway_engine::fuzz_mcpb(&zip, support::folder()));
});

/// A zip library's writer would correct unsafe names.
fn zip_of(entries: &[&Value]) -> Vec<u8> {
    let short = |number: usize| (number as u16).to_le_bytes();
    let long = |number: usize| (number as u32).to_le_bytes();

    let mut zip = Vec::new();
    let mut directory = Vec::new();
    for entry in entries {
        let [name, text] = ["name", "text"].map(|key| entry[key].as_str().unwrap_or_default().as_bytes());
        let mode = entry["mode"].as_u64().unwrap_or(REGULAR_FILE) as usize;
        let mut crc = Crc::new();
        crc.update(text);

        // The version, flags, method and time; the checksum and both sizes; the lengths of the name and of extra fields.
        let (size, checksum) = (long(text.len()), crc.sum().to_le_bytes());
        let header = [&short(20)[..], &[0; 8], &checksum, &size, &size, &short(name.len()), &[0; 2]].concat();
        let offset = long(zip.len());
        directory.extend([&b"PK\x01\x02\x14\x03"[..], &header, &[0; 8], &short(mode), &offset, name].concat());
        zip.extend([&b"PK\x03\x04"[..], &header, name, text].concat());
    }

    let count = short(entries.len());
    let end = [&b"PK\x05\x06"[..], &[0; 4], &count, &count, &long(directory.len()), &long(zip.len()), &[0; 2]].concat();
    [zip, directory, end].concat()
}
