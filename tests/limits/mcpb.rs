//! `.mcpb` bundles. The slow set has their sizes and waits.

use clotho_shared::digest;

use crate::support::bundle::{FILE, Zip};
use crate::support::registry::{Registry, package, server};
use crate::support::web::{Web, respond};
use crate::support::*;

#[track_caller]
fn check_both_sides(limit: usize, message: &str, bundle: impl Fn(usize) -> Zip) {
    let world = World::new().capped();
    bundle(limit + 1).save(&world, "a.mcpb");
    world.run("mcp install a.mcpb --yes").ends(2, &[message]);

    bundle(limit).save(&world, "a.mcpb");
    world.run("mcp install a.mcpb --yes").ends(0, &["Installed notes"]);
}

/// Limit: Its `manifest.json`
#[test]
fn a_manifest_has_a_limit_on_its_size_its_settings_and_its_variables() {
    let server = json!({"type": "binary", "entry_point": "start"});
    let manifest = json!({"name": "notes", "version": "1.0.0", "server": server}).to_string();
    check_both_sides(1 << 20, "limit of 1024 KiB", |size| {
        let padded = format!("{manifest}{}", " ".repeat(size - manifest.len()));
        Zip::default().with("manifest.json", FILE, &padded).with("start", FILE, "#!/bin/sh\nexec srv\n")
    });

    check_both_sides(500, "limit of 500 settings", |count| {
        let settings: Value = (0..count).map(|number| (format!("key{number}"), json!({}))).collect();
        Zip::bundle(json!({"user_config": settings}))
    });

    check_both_sides(32, "limit of 32 variables", |count| {
        let launch = json!({"args": ["${/}".repeat(count)]});
        Zip::bundle(json!({"server": {"type": "binary", "entry_point": "bin/start", "mcp_config": launch}}))
    });
}

/// macOS has a lower limit of its own on a path.
///
/// Limit: What a `.mcpb` unpacks to
#[cfg(target_os = "linux")]
#[test]
fn a_path_and_a_link_have_a_limit() {
    use crate::support::bundle::LINK;

    let path = |length: usize| "folder/".repeat(140) + &"f".repeat(length - 980);
    check_both_sides(1024, "limit of 1024 bytes", |length| Zip::bundle(json!({})).with(&path(length), FILE, ""));
    check_both_sides(1024, "limit of 1 KiB", |length| Zip::bundle(json!({})).with("link", LINK, &path(length)));
}

/// Limit: A `.mcpb` file; downloading it
#[test]
fn a_download_has_a_limit_on_its_redirects() {
    let bundle = || Zip::bundle(json!({})).bytes();
    let web = Web::start(move |request| match request.path[1..].parse::<usize>().unwrap() {
        0 => respond(200, &[], bundle()),
        left => respond(302, &[("location", &format!("/{}", left - 1))], ""),
    });
    let registry = Registry::with([]);
    let world = registry.world().capped();

    for (redirects, code, message) in [(6, 1, "redirected more than 5 times"), (5, 0, "Installed notes")] {
        let listed = package("mcpb", &web.url(&format!("/{redirects}")), "0", json!({"fileSha256": digest(bundle())}));
        registry.publish(server("notes", "1.0.0", json!({"packages": [listed]})));
        world.run("mcp install com.example/notes --yes").ends(code, &[message]);
    }
}
