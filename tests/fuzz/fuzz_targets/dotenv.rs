//! A `.env` file.

#![no_main]

mod support;

use clotho_shared::dotenv::Dotenv;
use clotho_shared::variables::Environment;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (variables, errors) = read(input);
    assert!(!errors.iter().any(|error| error.contains("hunter2")), "an error quotes the file: {errors:?}");

    let quoted = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('$', r"\$");
    let written: String = variables.iter().map(|(name, value)| format!("{name}=\"{}\"\n", quoted(value))).collect();
    // Its references can make it larger than a file may be.
    if written.len() < 1 << 20 {
        assert_eq!(read(written.as_bytes()), (variables.clone(), Vec::new()), "quoted values change: {written:?}");
    }

    let Ok(text) = str::from_utf8(input) else { return };
    let text = text.strip_prefix('\u{feff}').unwrap_or(text).replace("\r\n", "\n");
    let from_windows = format!("\u{feff}{}", text.replace('\r', "\n").replace('\n', "\r\n"));
    let as_utf16: Vec<_> = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [from_windows.as_bytes(), &as_utf16] {
        assert_eq!(read(saved), (variables.clone(), errors.clone()), "how it is saved changes its meaning");
    }
});

fn read(bytes: &[u8]) -> (Environment, Vec<String>) {
    let path = support::folder().join(".env");
    std::fs::write(&path, bytes).unwrap();
    let Dotenv { variables, errors, .. } = Dotenv::read(&path);
    (variables, errors)
}
