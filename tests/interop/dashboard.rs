//! The dashboard in Chromium. The tests are Playwright's, in `tests/dashboard`.

use super::*;

#[test]
#[ignore = "interop"]
fn each_screen_does_its_jobs_in_a_real_browser() {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard");
    let fixture = std::path::Path::new(env!("CARGO_BIN_EXE_clotho")).with_file_name("examples/fixture");

    let mut playwright = Command::new(installed("dashboard/node_modules/.bin/playwright"));
    playwright.args(["test", "--project", "tests"]).current_dir(folder);
    playwright.env("CLOTHO_UNDER_TEST", executable()).env("CLOTHO_FIXTURE", fixture);
    assert!(playwright.status().unwrap().success(), "Playwright has printed why");
}
