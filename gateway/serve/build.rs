//! Lists the files of the dashboard's page, so that `dashboard/assets.rs` can embed them.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

const PAGE: &str = "src/dashboard/page";
const SERVED: [&str; 4] = ["html", "css", "js", "svg"];

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={PAGE}");
    let mut files = Vec::new();
    collect(Path::new(PAGE), &mut files)?;
    files.sort();

    let mut rows = String::new();
    for file in files {
        let file = format!("/{}", file.display());
        let route = &file[PAGE.len() + 1..];
        rows += &format!("({route:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {file:?}))),\n");
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    fs::write(out.join("page.rs"), format!("&[{rows}]"))
}

fn collect(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        // Editors and macOS's archives leave files such as `._main.js`, which are not text.
        if entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }

        let path = entry.path();
        if path.is_dir() {
            collect(&path, files)?;
        } else if path.is_file() && path.extension().is_some_and(|found| SERVED.iter().any(|served| found == *served)) {
            files.push(path);
        }
    }
    Ok(())
}
