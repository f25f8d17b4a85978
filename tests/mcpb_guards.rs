//! The bundles that are refused, and bundles from a registry.

use clotho_shared::digest;

use crate::support::bundle::{FILE, LINK, Zip, unpacked};
use crate::support::registry::{Registry, package, server};
use crate::support::web::{Web, respond};
use crate::support::*;

#[track_caller]
fn assert_nothing_is_installed(world: &World) {
    assert!(unpacked(world).is_empty());
    lacks(world.read("home/config.json") + &world.read("home/secrets.json"), &["notes", "planted"]);
}

/// Limit: What a `.mcpb` unpacks to
#[test]
fn an_archive_that_leaves_its_folder_or_passes_a_limit_is_refused() {
    let world = World::new().capped();
    let bundle = || Zip::bundle(json!({"user_config": {"key": {"sensitive": true}}}));
    let outside = world.path("work").display().to_string();
    let deep = |zip: Zip, number| zip.with(&format!("{number}{}", "/a".repeat(100)), FILE, "");
    for (zip, cause) in [
        (bundle().with("a/../../escaped", FILE, ""), "leaves its folder"),
        (bundle().with(&format!("{outside}/escaped"), FILE, ""), "leaves its folder"),
        (bundle().with("..\\escaped", FILE, ""), "backslash"),
        (bundle().with("out", LINK, &outside).with("out/escaped", FILE, ""), "leaves its folder"),
        (bundle().with("a/out", LINK, "../.."), "leaves its folder"),
        (bundle().with("a/up", LINK, "..").with("out", LINK, "a/up/.."), "leaves its folder"),
        (bundle().with("here", LINK, ".").with("here/out", LINK, ".."), "also as a file or a link"),
        (bundle().with("in", LINK, "bin").with("in/start", FILE, ""), "also as a file or a link"),
        (bundle().with("./manifest.json", FILE, "{}"), "twice"),
        (bundle().with_size("bomb", FILE, "", 3 << 30), "limit of 2 GiB"),
        (bundle().with_size("bomb", FILE, &"0".repeat(1 << 20), 10), "cannot unpack \"bomb\""),
        ((0..1100).fold(bundle(), deep), "limit of 100000 files"),
        (Zip::default().with("a", FILE, ""), "no manifest.json"),
        (Zip::bundle(json!({"server": {"type": "wasm"}})), "unknown variant `wasm`"),
        (Zip::bundle(json!({"server": {"type": "binary", "entry_point": "../x"}})), "not in the bundle"),
        (Zip::bundle(json!({"server": {"type": "node", "mcp_config": {"command": "absent"}}})), "was not found"),
        (Zip::bundle(json!({"compatibility": {"platforms": ["win32"]}})), "runs only on win32"),
    ] {
        zip.save(&world, "a.mcpb");
        let outcome = world.run("mcp install a.mcpb --yes --set key=planted");
        assert_ne!(outcome.code, Some(0), "{cause}");
        has(outcome.stderr, &[cause]);
        assert_nothing_is_installed(&world);
        assert!(!world.path("work/escaped").exists());
    }

    world.write("work/a.mcpb", "text");
    world.run("mcp install a.mcpb --yes").ends(2, &["not a zip archive"]);
}

/// Each path is a redirect to a second host, which has the bundle of the version that the path starts with.
fn releases() -> [Web; 2] {
    let storage = Web::start(|request| respond(200, &[], release(request.path.split('/').nth(1).unwrap())));
    let base = storage.url("");
    let front = Web::start(move |request| match request.path.as_str() {
        "/loop" => respond(302, &[("location", "/loop")], ""),
        "/gone" => respond(404, &[], ""),
        path => respond(302, &[("location", &format!("{base}{path}"))], ""),
    });
    [front, storage]
}

fn release(version: &str) -> Vec<u8> {
    Zip::bundle(json!({"version": version})).bytes()
}

fn listed(web: &Web, path: &str, sha256: Option<String>) -> Value {
    package("mcpb", &web.url(path), "0", json!({"fileSha256": sha256}))
}

#[test]
fn a_registrys_bundle_for_this_machine_is_installed_and_downloaded_again_only_for_a_new_version() {
    let [web, storage] = releases();
    let published = |version: &str| {
        let files = ["notes-win32-x64.mcpb", "notes.mcpb"];
        let packages = files.map(|file| listed(&web, &format!("/{version}/{file}"), Some(digest(release(version)))));
        server("notes", version, json!({"packages": packages}))
    };
    let registry = Registry::with([published("1.0.0")]);
    let world = registry.world();

    world.run("mcp install com.example/notes --yes").ends(0, &["Installed notes 1.0.0"]);
    let first = world.json("call notes.info")["cwd"].clone();
    world.run("mcp update").ends(0, &["up to date"]);
    assert_eq!(
        [storage.requests(|_| true).len(), storage.requests(|request| request.path.contains("win32")).len()],
        [1, 0]
    );

    registry.publish(published("1.1.0"));
    world.run("mcp update --yes").ends(0, &["Updated notes to 1.1.0"]);
    let second = world.json("call notes.info")["cwd"].clone();
    assert_ne!(second, first);
    assert_eq!(json!(unpacked(&world)), json!([second]));
}

#[test]
fn a_download_that_cannot_be_checked_is_refused() {
    let [web, _storage] = releases();
    let registry = Registry::with([]);
    let world = registry.world();
    let wrong = || Some(digest("another"));
    for (packages, cause) in [
        (vec![listed(&web, "/1/a", wrong()), package("npm", "notes", "1.0.0", json!({}))], "damaged or replaced"),
        (vec![listed(&web, "/1/a", None)], "no `fileSha256`"),
        (vec![listed(&web, "/loop", wrong())], "redirected more than 5 times"),
        (vec![listed(&web, "/gone", wrong())], "404"),
    ] {
        registry.publish(server("notes", "1.0.0", json!({"packages": packages})));
        world.run("mcp install com.example/notes --yes").ends(1, &[cause]);
        assert_nothing_is_installed(&world);
    }
}

/// Limit: A `.mcpb` file; downloading it
#[test]
fn a_file_past_the_limit_is_refused() {
    let world = World::new().capped();
    std::fs::File::create(world.path("work/a.mcpb")).unwrap().set_len((512 << 20) + 1).unwrap();
    world.run("mcp install a.mcpb --yes").ends(2, &["limit of 512 MiB"]);
}
