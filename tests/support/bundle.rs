//! `.mcpb` bundles, written byte by byte so that they can be as wrong as a test needs.

use std::io::Write;

use flate2::write::DeflateEncoder;

use super::{Value, World, json, merged};

pub(crate) const FILE: u32 = 0o100644;
#[cfg(target_os = "linux")]
pub(crate) const EXECUTABLE: u32 = 0o100755;
pub(crate) const LINK: u32 = 0o120777;

#[derive(Default)]
pub(crate) struct Zip {
    contents: Vec<u8>,
    listing: Vec<u8>,
    count: u16,
}

impl Zip {
    /// The bundle `notes`, whose program is a script that runs the fixture and is not marked as executable.
    pub(crate) fn bundle(more: Value) -> Self {
        let server = json!({"type": "binary", "entry_point": "bin/start"});
        let manifest = json!({"manifest_version": "0.3", "name": "notes", "version": "1.0.0", "server": server});
        let zip = Self::default().with("manifest.json", FILE, &merged(manifest, more).to_string());
        zip.with("bin/start", FILE, "#!/bin/sh\nexec srv \"$@\"\n")
    }

    pub(crate) fn with(self, name: &str, mode: u32, text: &str) -> Self {
        self.with_size(name, mode, text, text.len() as u32)
    }

    /// `size` is what the listing claims.
    pub(crate) fn with_size(mut self, name: &str, mode: u32, text: &str, size: u32) -> Self {
        let mut encoder = DeflateEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(text.as_bytes()).unwrap();
        let packed = encoder.finish().unwrap();
        let mut checksum = flate2::Crc::new();
        checksum.update(text.as_bytes());

        // Version 2.0, no flags, deflate, no time, the checksum, both sizes, and the name's length.
        let header = [20, 8, 0, checksum.sum(), packed.len() as u32, size].map(u32::to_le_bytes).concat();
        let header = [&header[..6], &header[8..], &(name.len() as u32).to_le_bytes()].concat();
        let place = [mode << 16, self.contents.len() as u32].map(u32::to_le_bytes).concat();
        self.listing.extend([b"PK\x01\x02\x14\x03", &header[..], &[0; 6], &place, name.as_bytes()].concat());
        self.contents.extend([b"PK\x03\x04", &header[..], name.as_bytes(), &packed].concat());
        self.count += 1;
        self
    }

    pub(crate) fn bytes(&self) -> Vec<u8> {
        let count = self.count.to_le_bytes();
        let place = [self.listing.len() as u32, self.contents.len() as u32].map(u32::to_le_bytes).concat();
        [&self.contents, &self.listing, &b"PK\x05\x06\0\0\0\0"[..], &count, &count, &place, &[0; 2]].concat()
    }

    pub(crate) fn save(&self, world: &World, name: &str) {
        std::fs::write(world.path("work").join(name), self.bytes()).unwrap();
    }
}

/// The folders that the bundles of a world's homes have.
pub(crate) fn unpacked(world: &World) -> Vec<std::path::PathBuf> {
    let data = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".local/share" };
    let homes = clotho_shared::files::entries_of(&world.path("user").join(data).join("clotho/bundles"));
    homes.flat_map(|home| clotho_shared::files::entries_of(&home)).collect()
}
