//! A new kind of stored file fails here until it has a version and a sample.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::architecture::sources;

/// A path in the home or a type that is `Stored`, or both, and its samples.
const FORMATS: [(&[&str], &[&str]); 18] = [
    (&["Sealed"], &["version-2/sealed-secrets.json"]),
    (&["access-tokens.json", "AccessTokens"], &["version-1/access-tokens.json", "version-2/expiring-tokens.json"]),
    (&["calls.jsonl"], &["version-1/calls.jsonl", "version-2/calls.jsonl"]),
    (&["chats"], &["version-1/chats/0123456789ab.jsonl", "version-2/chats/222233334444.jsonl"]),
    (&["SavedModel"], &["version-2/chats/555566667777.model.json"]),
    (&["dashboard.json", "StoredDashboard"], &["version-2/dashboard.json"]),
    (&["job-state", "State"], &["version-2/job-state/nightly.json", "version-2/job-state-with-undelivered-runs.json"]),
    (&["last-permissions.json", "LastPermissions"], &["version-1/last-permissions.json"]),
    (&["mcp/cache", "CachedServer"], &["version-1/mcp/cache/cached.json"]),
    (&["mcp/embeddings"], &["version-2/tools.vectors"]),
    (&["mcp/pins", "Pinned"], &["version-1/mcp/pins/local.json"]),
    (&["mcp/tokens", "Record"], &["version-1/mcp/tokens/tracker.json", "version-2/login-bound-to-a-key.json"]),
    (&["runs"], &["version-1/runs/fedcba987654.jsonl", "version-2/runs/abcdef012345.jsonl"]),
    (&["secrets.json", "Secrets"], &["version-1/secrets.json"]),
    (&["service.json", "InstalledService"], &["version-1/service.json"]),
    (&["switched-off.json", "SwitchedOff"], &["version-1/switched-off.json"]),
    (&["trust.json", "Trust"], &["version-1/trust.json", "version-2/trust-with-a-skill.json"]),
    (&["usage"], &["version-2/usage/chat-555566667777.jsonl"]),
];

const WRITTEN_BY_OTHERS: [&str; 7] =
    [".env", "config.json", "jobs", "profiles.json", "projects", "skills", "workspace"];
const PLAIN_TEXT: [&str; 5] = ["gateway.log", "gateway.stderr", "history", "results", "workflows"];
const MADE_AGAIN: [&str; 5] = ["dashboard.html", "gateway.key", "gateway.lock", "gateway.sock", "mcp/locks"];

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// The first version that a sample states.
fn version_of(sample: &str) -> Option<u32> {
    let text = fs::read_to_string(root().join("tests/samples").join(sample)).ok()?;
    Regex::new(r#""version": ?(\d+)"#).unwrap().captures(&text)?[1].parse().ok()
}

#[test]
fn each_path_in_the_home_and_each_stored_type_has_a_sample_of_its_latest_version() {
    let home_path = Regex::new(r#"self\.0\.join\("([^"]+)"\)"#).unwrap();
    let stored_type = Regex::new(r"impl Stored for (\w+) \{\s*const VERSION: u32 = (\d+);").unwrap();
    let home = fs::read_to_string(root().join("shared/src/home.rs")).unwrap();
    let mut in_code: BTreeSet<_> = home_path.captures_iter(&home).map(|found| found[1].to_owned()).collect();

    for (_, code) in ["gateway", "packaging", "repl", "shared"].iter().flat_map(|name| sources(&root().join(name))) {
        for (_, [name, version]) in stored_type.captures_iter(&code).map(|found| found.extract()) {
            let samples = FORMATS.iter().filter(|(names, _)| names.contains(&name)).flat_map(|(_, samples)| *samples);
            let latest = samples.filter_map(|sample| version_of(sample)).max();
            assert_eq!(latest, version.parse().ok(), "{name} needs a sample of its version, and a test that opens it");
            in_code.insert(name.into());
        }
    }

    let with_samples = FORMATS.iter().flat_map(|(names, _)| *names);
    let listed = with_samples.chain(&WRITTEN_BY_OTHERS).chain(&PLAIN_TEXT).chain(&MADE_AGAIN);
    assert_eq!(in_code, listed.map(ToString::to_string).collect());

    for sample in FORMATS.iter().flat_map(|(_, samples)| *samples) {
        let is_binary = sample.ends_with(".vectors") && root().join("tests/samples").join(sample).exists();
        assert!(is_binary || version_of(sample).is_some(), "{sample} is missing, or has no version");
    }
}
