//! The checks of the fuzz targets `server_json` and `mcpb`. Nothing is downloaded, and no publisher's program is run.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use clotho_gateway_core::Client;
use clotho_shared::Home;
use clotho_shared::variables::{Environment, expand};
use clotho_shared::wire::{ServerLaunch, SessionOptions};

use super::installer::Installer;
use super::mcpb;
use super::pending::Pending;
use super::plan::{PackageId, Plan, Written};
use super::record::Origin;
use super::server_json::{Description, Wanted};

/// What the user gives for every setting.
const GIVEN: &str = "/given";

/// `folder` is the target's own.
pub async fn fuzz_server_json(text: &str, folder: &Path) {
    let Ok(description) = serde_json::from_str(text).map_err(Into::into).and_then(Description::parse) else { return };
    if description.summary().packages.iter().any(|kind| kind == mcpb::KIND) {
        // Planning it would download it.
        return;
    }
    let origin = Origin::File("server.json".into());
    let Ok(plan) = description.plan(&Wanted::New(None), &origin, &installer(folder)).await else { return };

    for launch in launches(&plan) {
        let loads_code = |name: &String| ["PATH", "LD_PRELOAD", "NODE_OPTIONS"].contains(&&*name.to_ascii_uppercase());
        assert!(!launch.env.keys().any(loads_code));
        if let Some(command) = &launch.command {
            let args: Vec<_> = launch.args.iter().map(|word| as_run(word)).collect();
            check_runs_only(&plan.package, command, &Vec::from_iter(args.iter().map(String::as_str)));
        }
    }
    check_shown(plan);
}

/// `folder` is the target's own.
pub async fn fuzz_mcpb(zip: &[u8], folder: &Path) {
    let file = folder.join("input.mcpb");
    fs::write(&file, zip).unwrap();
    let Ok(plan) = mcpb::plan_file(&installer(folder), &file).await else { return };
    launches(&plan);

    // This comes before unpacking, so that a fault harms no file.
    if let Ok(listing) = rawzip::ZipArchive::from_slice(zip) {
        for entry in listing.entries().map_while(Result::ok) {
            let name = String::from_utf8_lossy(entry.file_path().as_bytes()).into_owned();
            assert!(!name.starts_with('/') && !name.split('/').any(|part| part == ".."), "{name} is accepted");
        }
    }

    let bundle = plan.bundle.as_ref().unwrap();
    assert!(bundle.folder.starts_with(folder));
    if bundle.unpack().is_ok() {
        check_unpacked(&bundle.folder, &bundle.folder.canonicalize().unwrap());
        fs::remove_dir_all(&bundle.folder).unwrap();
    }
    let left = fs::read_dir(bundle.folder.parent().unwrap()).unwrap().flatten().filter(|entry| entry.path().is_dir());
    assert_eq!(left.count(), 0, "a folder is left behind");
    check_shown(plan);
}

/// Each runtime is there as an empty file.
fn installer(folder: &Path) -> Installer {
    let programs = ["docker", "node", "npx", "python3", "uv", "uvx"].map(|name| folder.join(name));
    for program in programs.iter().filter(|program| !program.exists()) {
        fs::File::create(program).unwrap().set_permissions(PermissionsExt::from_mode(0o755)).unwrap();
    }
    let env = Environment::from_iter(["PATH", "XDG_DATA_HOME"].map(|name| (name, folder.to_str().unwrap())));
    Installer::new(&Home::at(folder).unwrap(), &Client::new(folder.into(), env, SessionOptions::default())).unwrap()
}

/// The entries with only defaults, and with a value for each setting. Neither may read a variable of the user's.
fn launches(plan: &Plan) -> Vec<ServerLaunch> {
    let given = plan.settings.iter().map(|setting| (setting.key.clone(), vec![GIVEN.to_owned()])).collect();
    let launches = Vec::from_iter([Written::new(), given].iter().flat_map(|values| plan.preview(values)));
    for ServerLaunch { command, args, env, cwd, url, headers, .. } in &launches {
        for text in command.iter().chain(args).chain(cwd).chain(url).chain(env.values()).chain(headers.values()) {
            assert!(!text.starts_with('~'), "{text} leads to the user's folder");
            as_run(text);
        }
    }
    launches
}

fn as_run(written: &str) -> String {
    expand(written, |name| panic!("{written} reads the variable {name}")).unwrap()
}

fn check_shown(plan: Plan) {
    let shown = Pending::new("name".into(), Origin::File("file".into()), plan, None).show().unwrap();
    let is_hidden = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    assert!(!shown.summary.iter().any(|(_, text)| text.contains(is_hidden)), "{:?}", shown.summary);
}

/// The runtime gets the named package at its version, and no option that could run anything else.
fn check_runs_only(package: &PackageId, command: &str, args: &[&str]) {
    let name = package.identifier.split('[').next().unwrap();
    let version = package.version.as_deref().unwrap_or_default();
    match (command, args) {
        ("npx", ["-y", "--package", pinned, ..] | ["-y", pinned, ..]) => {
            assert_eq!(*pinned, format!("{name}@{version}"))
        }
        ("uvx", ["--python", _, rest @ ..]) => check_runs_only(package, command, rest),
        ("uvx", ["--from", pinned, ..] | [pinned, ..]) => {
            assert!(pinned.starts_with(name) && pinned.ends_with(&format!("=={version}")), "{pinned}");
        }
        ("docker", ["run", "-i", "--rm", rest @ ..]) => {
            let image = after_docker_options(rest)[0];
            assert!(image.strip_prefix(name).is_some_and(|pin| pin.starts_with([':', '@'])), "{image}");
        }
        _ => panic!("it runs {command} {args:?}"),
    }
    assert!(
        name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '@'),
        "{name} is taken for an option or a path"
    );
}

fn after_docker_options<'a>(mut args: &'a [&'a str]) -> &'a [&'a str] {
    let is_users = |source: &str| source == GIVEN || source.starts_with('<');
    loop {
        args = match args {
            ["--init" | "--read-only", rest @ ..] | ["--net" | "--network", "none" | "bridge", rest @ ..] => rest,
            ["-v" | "--volume", mount, rest @ ..] => {
                let source = mount.split(':').next().unwrap();
                assert!(is_users(source) || !(source.contains('/') || source.starts_with('.')), "it mounts {mount}");
                rest
            }
            ["--mount", mount, rest @ ..] => {
                for (key, value) in mount.split(',').filter_map(|field| field.split_once('=')) {
                    let key = key.trim_matches('"').to_ascii_lowercase();
                    assert!(is_users(value) || !["source", "src", "volume-opt"].contains(&&*key), "it mounts {mount}");
                }
                rest
            }
            ["-e" | "-m" | "-p" | "-u" | "-w" | "--cap-drop" | "--cpus" | "--memory", _, rest @ ..]
            | ["--platform" | "--publish" | "--tmpfs" | "--user" | "--workdir", _, rest @ ..] => rest,
            _ => return args,
        };
    }
}

/// The kernel follows the links, so this does not rest on our own idea of where they lead.
fn check_unpacked(folder: &Path, bundle: &Path) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = entry.path();
        assert!(path.canonicalize().ok().is_none_or(|real| real.starts_with(bundle)), "{path:?} leads out");
        let file = entry.metadata().unwrap();
        if file.is_dir() {
            check_unpacked(&path, bundle);
        } else if !file.is_symlink() {
            assert!(file.is_file() && file.permissions().mode() & 0o7022 == 0, "{path:?} has an unsafe mode");
        }
    }
}
