//! A bundle's manifest and its archive.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, symlink};

use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use tar::{EntryType, Header};

use crate::support::*;

pub(crate) const ARCHIVE: &str = "dist/books-0.1.0.zil";

/// A manifest with this server, and this much more under `spec`.
pub(crate) fn manifest(server: &str, more: &str) -> String {
    format!(
        "apiVersion: zil/v1\nkind: Agent\nmetadata: {{name: books, version: 0.1.0}}\nspec:\n  tools:\n    mcp_servers:\n      - {{{server}}}\n{more}"
    )
}

/// A project whose server is a script in `ledger/` that runs the fixture, and needs the secret `LEDGER_KEY`.
pub(crate) fn project(more: &str) -> World {
    let server = "name: ledger, transport: stdio, command: sh, args: [./ledger/dist/run.sh], source: ./ledger, \
                  entry_point: dist/run.sh, env: {KEY: '${LEDGER_KEY}', JOURNAL: '@/journal'}, tool_filter: [ask, info, sleep]";
    let variables =
        "  env:\n    - {name: LEDGER_KEY, description: Opens it, secret: true}\n    - {name: REGION, default: eu}\n";
    let world = World::new();
    world.write("work/manifest.yaml", manifest(server, &format!("{more}{variables}")));
    world.write("work/ledger/dist/run.sh", "exec srv \"$0\"");
    world
}

/// Each file and link, with its mode or its target.
fn contents(world: &World) -> Vec<String> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(world.path("work").join(ARCHIVE)).unwrap()));
    let entries = archive.entries().unwrap().map(Result::unwrap).filter(|entry| !entry.header().entry_type().is_dir());
    let describe = |entry: tar::Entry<_>| match (entry.link_name().unwrap(), entry.header().mode().unwrap()) {
        (Some(target), _) => format!("{} -> {}", entry.path().unwrap().display(), target.display()),
        (None, mode) => format!("{}{}", entry.path().unwrap().display(), if mode == 0o755 { "*" } else { "" }),
    };
    entries.map(describe).collect()
}

#[test]
fn validate_fails_on_what_cannot_run_and_warns_of_what_may_not() {
    let world = World::new();
    world.write("work/elsewhere/a", "");

    for (server, more, code, messages) in [
        ("name: a, transport: stdio", "", 2, &["manifest.yaml:7:16: a: a stdio server needs a `command`"][..]),
        ("name: a, transport: sse", "", 2, &["needs a `url`"]),
        ("name: a, command: x, source: gone", "", 2, &["its `source`, gone, is not a folder"]),
        ("name: ../a, command: x", "", 2, &["a server's name is"]),
        ("name: a, command: x, entry_point: ../x", "", 2, &["inside the server's source"]),
        ("name: a, command: x, timeout: soon", "", 2, &["manifest.yaml:7:"]),
        ("name: a, command: x", "    host_dependencies: ['git; id']", 2, &["cannot be a package's name"]),
        (
            "name: a, command: x",
            "  runtime: {dependencies: [{name: a, version: \"1\\nRUN x\"}]}",
            2,
            &["a package's version"],
        ),
        (
            "name: a, command: node, args: ['${NO}', $word], source: elsewhere, entry_point: x.js",
            "  runtime: {framework: adk}\n  identity: ./kept",
            0,
            &[
                "x.js, does not exist",
                "no `tool_filter`",
                "${NO}, which is not",
                "nodejs is not declared",
                "outside tools/",
                "packed and not run",
            ],
        ),
    ] {
        world.write("work/manifest.yaml", manifest(server, more));
        world.run("validate").ends(code, messages);
    }

    let clean = manifest("name: a, command: npx, tool_filter: [x], env: {PORT: 80}", "    host_dependencies: [nodejs]");
    world.write("work/manifest.yaml", format!("\u{feff}{}", clean.replace('\n', " \r\n")));
    assert_eq!(world.json("validate --json"), json!({"valid": true, "errors": [], "warnings": []}));
    assert_eq!(world.ok("audit"), "Nothing was found.");
}

#[test]
fn audit_flags_risks_and_a_literal_secret_is_neither_shown_nor_packed() {
    let world = World::new();
    world.write("work/manifest.yaml", manifest("name: a, command: x, timeout: 300", "    host_dependencies: [git]"));

    world.run("audit").ends(0, &["no `tool_filter`", "long `timeout`", "git is a dependency"]);
    for (server, more) in [
        ("name: a, url: 'https://h.invalid', headers: {Authorization: Bearer planted}", ""),
        ("name: a, command: x", "  env: [{name: A, secret: true, default: planted}]"),
    ] {
        world.write("work/manifest.yaml", manifest(server, more));
        for (command, code) in [("audit", 1), ("pack", 2)] {
            let outcome = world.run(command);
            outcome.ends(code, &["literal secret"]);
            lacks(outcome.stdout + &outcome.stderr, &["planted"]);
        }
    }

    assert!(!world.path("work").join(ARCHIVE).exists());
}

#[test]
fn an_archive_has_only_the_needed_files_and_is_reproducible() {
    let world = project("");
    let kept = ".env.example node_modules/@p/test/package.json node_modules/p/docs/a node_modules/p/src/a";
    let left_out = "src/a .git/a test/a dist/tests/a .env dist/.env.local __pycache__/a docs/a dist/a.map";
    for name in format!("{kept} {left_out}").split(' ') {
        world.write(&format!("work/ledger/{name}"), "");
    }
    for name in ["notes.md", "src/agent.py", ".env.local"] {
        world.write(&format!("work/{name}"), "");
    }
    world.write("work/ledger/.bundleignore", "\u{feff}# notes\r\ndocs \r\n*.map\r\n!.env\r\n.bundleignore\r\n");
    symlink("dist/run.sh", world.path("work/ledger/link")).unwrap();
    fs::set_permissions(world.path("work/ledger/dist/run.sh"), PermissionsExt::from_mode(0o700)).unwrap();

    assert_eq!(world.ok("pack --skip-evals"), ARCHIVE);
    let expected = "manifest.yaml, notes.md, src/agent.py, .env.example, dist/run.sh*, link -> dist/run.sh, \
                    node_modules/@p/test/package.json, node_modules/p/docs/a, node_modules/p/src/a";
    assert_eq!(contents(&world).join(", ").replace("tools/ledger/", ""), expected);
    has(contents(&world).join(" "), &["tools/ledger/dist/run.sh"]);

    let first = fs::read(world.path("work").join(ARCHIVE)).unwrap();
    File::open(world.path("work/notes.md")).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    world.ok("pack");
    assert!(first == fs::read(world.path("work").join(ARCHIVE)).unwrap());

    world.write(
        "work/manifest.yaml",
        world.read("work/manifest.yaml").replace("entry_point: dist/run.sh", "entry_point: src/a"),
    );
    world.run("pack").ends(2, &["put the line !src in"]);

    world.write("work/ledger/.bundleignore", "!src");
    world.ok("pack");
}

#[test]
fn the_projects_ignore_file_applies_inside_a_source_unless_the_sources_own_says_otherwise() {
    let world = project("");
    for name in ["key.pem", "dist/key.pem", "dist/public.pem", "private/a", "dist/private/a"] {
        world.write(&format!("work/ledger/{name}"), "");
    }
    world.write("work/.bundleignore", ".bundleignore\n*.pem\nledger/private\nledger\n");
    world.write("work/ledger/.bundleignore", ".bundleignore\n!dist/public.pem\n");

    world.ok("pack");
    let packed = contents(&world).join(", ").replace("tools/ledger/", "").replace('*', "");
    assert_eq!(packed, "manifest.yaml, dist/private/a, dist/public.pem, dist/run.sh");

    world.write("work/.bundleignore", "*.sh");
    world.run("pack").ends(2, &["put the line !dist/run.sh in", "ledger/.bundleignore"]);
}

/// Limit: A bundle's archive
#[test]
fn unpacking_writes_nothing_outside_its_folder_and_has_a_limit() {
    use EntryType::{Fifo, GNULongName, Link, Regular, Symlink};
    let world = World::new().capped();
    world.write("outside/kept", "as it was");
    let outside = world.path("outside").display().to_string();
    let kept = format!("{outside}/kept");
    let absolute = format!("{outside}/new");

    for (entries, complaint) in [
        (vec![(Regular, "../../outside/new", "", 0)], "leads outside"),
        (vec![(Regular, &*absolute, "", 0)], "leads outside"),
        (vec![(Symlink, "link", &*outside, 0), (Regular, "link/new", "", 0)], "outside of destination"),
        (vec![(Link, "link", &*kept, 0)], "outside of destination"),
        (vec![(Symlink, "link", &*kept, 0), (Regular, "link", "", 0)], "has no manifest.yaml"),
        (vec![(Symlink, "manifest.yaml", &*kept, 0)], "has no manifest.yaml"),
        (vec![(Fifo, "pipe", "", 0)], "neither a file"),
        (vec![(Regular, "huge", "", (4 << 30) + 1)], "limit of 1000000 files or 4"),
        (vec![(GNULongName, "././@LongLink", "", 2 << 20)], "limit of 1 MiB"),
    ] {
        let file = File::create(world.path("work/a.zil")).unwrap();
        let mut archive = tar::Builder::new(GzEncoder::new(file, flate2::Compression::fast()));

        for (kind, name, target, size) in entries {
            let mut header = Header::new_gnu();

            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_link_name_literal(target).unwrap();
            header.set_entry_type(kind);
            header.set_mode(0o644);
            header.set_size(size);
            header.set_cksum();
            archive.append(&header, &*vec![b'a'; size.min(2 << 20) as usize]).unwrap();
        }

        archive.into_inner().unwrap().finish().unwrap();
        world.run("serve a.zil --http-no-auth").ends(1, &[complaint]);
        assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
        assert_eq!(world.read("outside/kept"), "as it was");
    }
}

#[test]
fn a_pull_with_a_digest_mismatch_leaves_no_file() {
    let layer = json!({"mediaType": "a/b", "size": 4, "digest": format!("sha256:{}", "0".repeat(64)), "annotations": {"org.opencontainers.image.title": "../a.zil"}});
    let kind = "application/vnd.oci.image.manifest.v1+json";
    let listing = json!({"schemaVersion": 2, "mediaType": kind, "config": layer, "layers": [layer]});
    let registry = web::Web::start(move |request| {
        if request.path.contains("/manifests/") {
            web::respond(200, &[("content-type", kind)], listing.to_string())
        } else {
            web::respond(200, &[], "fake")
        }
    });
    let world = World::new();

    world.run(&format!("pull {}", registry.url("/books:1"))).ends(1, &["digest"]);
    assert_eq!(fs::read_dir(world.path("work")).unwrap().count(), 0);
}

#[test]
fn env_files_and_earlier_build_contexts_are_not_packed() {
    let world = World::new();
    world.write(
        "work/manifest.yaml",
        "apiVersion: zil/v1\nkind: Agent\nmetadata: {name: abc, version: 0.1.0}\nspec: {}",
    );
    for name in ["prod.env", "example.env"] {
        world.write(&format!("work/{name}"), "A=1");
    }

    for out in ["first", "second"] {
        world.ok(&format!("deploy --target kubernetes --image i --binary /bin/sh --out {out}"));
    }

    let is_packed = |name| world.path("work/second/app").join(name).exists();
    assert_eq!(["example.env", "prod.env", "first"].map(is_packed), [true, false, false]);
    world.run("validate manifest.yaml").ends(2, &["name the folder"]);
}

#[test]
fn a_registry_on_loopback_is_never_reached_through_a_proxy() {
    let registry = web::Web::start(|_| web::respond(401, &[], ""));
    let proxy = web::Web::start(|_| web::respond(502, &[], ""));

    for variable in ["HTTP_PROXY", "http_proxy", "ALL_PROXY"] {
        let world = World::new().setting(variable, &proxy.url("")).setting("NO_PROXY", "other.example");
        for host in ["127.0.0.1", "localhost"] {
            let reference = registry.url("/books:1").replace("127.0.0.1", host);
            world.run(&format!("pull {reference}")).ends(1, &["the registry refused"]);
        }
    }
    assert_eq!(proxy.requests(|_| true).len(), 0);
}

#[test]
fn a_docker_login_that_cannot_be_read_is_reported() {
    let registry = web::Web::start(|_| web::respond(401, &[], ""));
    let host = registry.url("").replace("http://", "");
    let world = World::new();
    world.script("docker-credential-locked", "cat > /dev/null; echo the keychain is locked; exit 1");
    world.script("docker-credential-empty", "cat > /dev/null; echo credentials not found in native keychain; exit 1");
    let pull = |config: String| {
        world.write("user/.docker/config.json", config);
        world.run(&format!("pull {host}/books:1"))
    };

    for (config, cause) in [
        ("{]".into(), "is not a valid Docker config"),
        (json!({"auths": {&host: {"auth": "?"}}}).to_string(), "is damaged"),
        (json!({"credsStore": "absent"}).to_string(), "put it on PATH"),
        (json!({"credsStore": "locked"}).to_string(), "the keychain is locked"),
    ] {
        pull(config).ends(1, &["no login is used", cause]);
    }
    for config in [String::new(), "{}".into(), json!({"credsStore": "empty"}).to_string()] {
        lacks(pull(config).stderr, &["warning"]);
    }
}
