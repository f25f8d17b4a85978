//! `.mcpb` bundles: installing, updating and removing them.

use crate::support::bundle::{EXECUTABLE, FILE, LINK, Zip, unpacked};
use crate::support::terminal::Terminal;
use crate::support::*;

fn with_config(mcp_config: Value, user_config: Value) -> Value {
    let mcp_config = merged(json!({"command": "bin/start"}), mcp_config);
    json!({"server": {"type": "binary", "mcp_config": mcp_config}, "user_config": user_config})
}

#[test]
fn a_bundle_is_unpacked_once_it_is_agreed_to_and_runs_in_the_sandbox() {
    let world = World::new();
    let zip = Zip::bundle(json!({})).with("tools/", 0o40755, "").with("tools/helper", 0o104777, "#!/bin/sh");
    let zip = zip.with("bin/helper", LINK, "../tools/helper").with("./data.txt", FILE, "shown");
    let signature = [&b"MCPB_SIG_V1"[..], &2000u32.to_le_bytes(), &[7; 2000], b"MCPB_SIG_END"].concat();
    std::fs::write(world.path("work/a.mcpb"), [zip.bytes(), signature].concat()).unwrap();

    world.run("mcp install a.mcpb").ends(2, &["notes 1.0.0", "/bin/start", "pass --yes"]);
    let mut terminal = Terminal::start(&world, "mcp install a.mcpb");
    terminal.await_text("[y/N]");
    assert!(unpacked(&world).is_empty());
    Zip::bundle(json!({})).with("data.txt", EXECUTABLE, "swapped").save(&world, "a.mcpb");
    terminal.answer("[y/N]", "y");
    terminal.await_text("Installed notes 1.0.0");

    let [folder] = &unpacked(&world)[..] else { panic!("there should be one bundle") };
    assert_eq!(world.json("call notes.info")["cwd"], json!(folder));
    assert!(world.server("notes")["sandbox"]["mode"].is_string());
    assert_eq!(std::fs::read_to_string(folder.join("data.txt")).unwrap(), "shown");
    let mode = |name| std::os::unix::fs::MetadataExt::mode(&folder.join(name).metadata().unwrap()) & 0o7122;
    assert_eq!([mode("bin/helper"), mode("data.txt")], [0o100, 0]);
}

#[test]
fn settings_of_every_type_reach_the_server() {
    let world = World::new();
    let args = "${user_config.folders} --file ${user_config.file} --limit=${user_config.limit} --tag ${user_config.tag} \
                --tag=${user_config.tag} ${user_config.notes}";
    let env = json!({"KEY": "k ${user_config.key}", "QUIET": "${user_config.quiet}", "TAG": "${user_config.tag}"});
    let options = json!({
        "folders": {"type": "directory", "multiple": true, "required": true},
        "file": {"type": "file", "required": true},
        "key": {"type": "string", "sensitive": true, "required": true, "title": "The key"},
        "limit": {"type": "number", "default": 10.0, "min": 1, "max": 100},
        "notes": {"type": "directory", "default": "${DOCUMENTS}${/}notes"},
        "quiet": {"type": "boolean"},
        "tag": {"type": "string"},
    });
    let args: Vec<_> = args.split_whitespace().collect();
    Zip::bundle(with_config(json!({"args": args, "env": env}), options)).save(&world, "a.mcpb");

    let install = "mcp install a.mcpb --yes --set folders=a --set folders=~/b --set file=c";
    world.run(install).ends(2, &["--set key=VALUE", "The key"]);
    world.run(&format!("{install} --set key=planted --set limit=101")).ends(2, &["limit takes at most 100"]);
    assert!(unpacked(&world).is_empty());
    world.ok(&format!("{install} --set key=planted"));

    let info = world.json("call notes.info");
    let [a, b, c, notes] = ["work/a", "user/b", "work/c", "user/Documents/notes"].map(|name| world.path(name));
    assert_eq!(info["args"], json!([a, b, "--file", c, "--limit=10", "--tag", "", notes]));
    assert_eq!(json!(["KEY", "QUIET", "TAG"].map(|name| &info["env"][name])), json!(["k planted", "false", null]));
    lacks(world.read("home/config.json"), &["planted"]);
}

#[test]
fn a_manifests_text_is_not_expanded_from_the_users_secrets() {
    let world = World::new().setting("EXPORTED", "planted");
    world.pipe("planted", "secret set STORED").ok();
    let words = ["${STORED}", "$STORED", "${env:EXPORTED}", "~", "$${/}{STORED}", "${user_config.none}", "$(id)"];
    let config = json!({"args": words, "env": {"A": "${STORED}", "B": "${user_config.b}"}});
    Zip::bundle(with_config(config, json!({"b": {"default": "${STORED}"}}))).save(&world, "a.mcpb");
    world.ok("mcp install a.mcpb --yes");

    let info = world.json("call notes.info");
    assert_eq!(info["args"], json!(words.map(|word| word.replace("${/}", "/"))));
    assert_eq!([&info["env"]["A"], &info["env"]["B"]], ["${STORED}"; 2]);
}

#[test]
fn each_type_has_its_usual_command_and_an_old_runtime_is_a_warning() {
    for (kind, program, first_args) in [("node", "node", 0), ("python", "python3", 0), ("uv", "uv", 1)] {
        let world = World::new();
        let path = world.path("bin").display().to_string();
        world.script(program, r#"if [ "$1" = --version ]; then echo v2.7.1; else exec srv "$@"; fi"#);
        let world = world.setting("PATH", &path);
        let compatibility = json!({"claude_desktop": ">=9", "runtimes": {"node": ">=18", "python": ">=2.7,<4"}});
        let manifest = json!({"server": {"type": kind, "entry_point": "main"}, "compatibility": compatibility});
        Zip::bundle(manifest).save(&world, "a.mcpb");

        let outcome = world.run("mcp install a.mcpb --yes");
        assert_eq!(outcome.stderr.contains("it needs"), kind == "node", "{outcome:?}");
        assert_eq!(world.json("call notes.info")["args"][first_args], json!(unpacked(&world)[0].join("main")));
    }
}

#[test]
fn this_platforms_override_replaces_the_general_parts_that_it_has() {
    let world = World::new();
    let own = json!({"command": "${__dirname}/bin/start", "env": {"OWN": "1"}});
    let overrides = json!({"linux": own, "darwin": own, "win32": {"args": ["windows"]}});
    let config = json!({"command": "x.exe", "args": ["all"], "env": {"ALL": "1"}, "platform_overrides": overrides});
    Zip::bundle(with_config(config, json!({}))).save(&world, "a.mcpb");
    world.ok("mcp install a.mcpb --yes");

    let info = world.json("call notes.info");
    assert_eq!(json!([info["args"], info["env"]["OWN"], info["env"]["ALL"]]), json!([["all"], "1", null]));
}

#[test]
fn an_update_keeps_the_settings_and_deletes_the_old_version() {
    let world = World::new();
    let save = |version: &str, file: &str| {
        let manifest = with_config(json!({"args": [version, "${user_config.tag}"]}), json!({"tag": {}}));
        Zip::bundle(merged(manifest, json!({"version": version}))).save(&world, file);
    };
    let runs = |args: Value| {
        assert_eq!(world.json("call notes.info")["args"], args);
        assert_eq!(unpacked(&world).len(), 1);
    };
    save("1.0.0", "a.mcpb");
    world.ok("mcp install a.mcpb --yes --set tag=mine");
    world.run("mcp update").ends(0, &["up to date"]);

    save("1.1.0", "a.mcpb");
    world.run("mcp update --yes").ends(0, &["Updated notes to 1.1.0"]);
    runs(json!(["1.1.0", "mine"]));
    world.ok("mcp update notes --set tag=other --yes");
    runs(json!(["1.1.0", "other"]));

    save("2.0.0", "b.mcpb");
    world.run("mcp install b.mcpb --yes").ends(0, &["Updated notes to 2.0.0"]);
    runs(json!(["2.0.0", "other"]));
    world.run("mcp install a.mcpb --yes").ends(2, &["already installed"]);
}

#[test]
fn a_bundle_is_deleted_with_its_last_server_or_its_home() {
    let world = World::new();
    Zip::bundle(json!({})).save(&world, "a.mcpb");
    let in_other_home = |line: &str| world.run_with(line, |command| command.env("CLOTHO_HOME", world.path("other")));
    in_other_home("mcp install a.mcpb --yes --no-daemon").ok();
    let of_other_home = unpacked(&world);

    world.ok("mcp install a.mcpb --yes");
    world.ok("mcp install a.mcpb --yes --name copy");
    world.ok("mcp remove notes");
    assert_eq!(unpacked(&world).len(), 2);
    world.run("mcp remove copy").ends(0, &["Deleted its bundle"]);
    assert_eq!(unpacked(&world), of_other_home);

    world.ok("mcp install a.mcpb --yes");
    world.run("uninstall --purge --yes").ends(0, &["installed bundles"]);
    assert_eq!(unpacked(&world), of_other_home);
    in_other_home("uninstall --purge --yes").ok();
    assert!(!of_other_home[0].ancestors().nth(3).unwrap().exists());
}

#[test]
fn what_a_server_has_stored_in_its_folder_survives_an_update_and_a_removal() {
    let world = World::new();
    let install = |version: &str| {
        Zip::bundle(json!({"version": version})).with("data.json", FILE, "[]").save(&world, "a.mcpb");
        let outcome = world.run("mcp install a.mcpb --yes");
        (outcome, world.json("call notes.info")["cwd"].as_str().unwrap().to_owned())
    };

    let (_, first) = install("1.0.0");
    world.write(&format!("{first}/bin/memory.json"), "mine");
    let (update, second) = install("2.0.0");
    update.ends(0, &["starts without the files", "bin/memory.json", &format!("they stay in {first}")]);
    assert_eq!(world.read(&format!("{first}/bin/memory.json")), "mine");

    world.write(&format!("{second}/data.json"), "changed");
    world.run("mcp remove notes").ends(0, &["its bundle is kept", "data.json", &second]);
    assert_eq!(world.read(&format!("{second}/data.json")), "changed");

    let (_, third) = install("3.0.0");
    world.write(&format!("{third}/bin/__pycache__/a.pyc"), "");
    world.run("mcp add notes --replace -- srv").ends(0, &[&format!("Deleted its bundle, {third}.")]);
    assert_eq!(unpacked(&world).len(), 2);
}

#[test]
fn an_entry_that_only_names_a_folder_does_not_delete_it() {
    let world = World::new();
    Zip::bundle(json!({})).save(&world, "a.mcpb");
    world.write("work/other.json", "{}");
    world.ok("mcp install a.mcpb --yes --mcp-config other.json");
    let folder = unpacked(&world).remove(0);
    let handmade = folder.with_file_name("mine");
    std::fs::create_dir(&handmade).unwrap();

    for cwd in [&folder, &handmade, &folder.join("..")] {
        for (file, scope) in [("work/.mcp.json", "project"), ("home/config.json", "user")] {
            world.write(file, json!({"mcpServers": {"s": {"command": "srv", "cwd": cwd}}}));
            world.ok(&format!("mcp remove s --scope {scope}"));
            assert_eq!(unpacked(&world).len(), 2, "{cwd:?} in {file}");
        }
    }

    world.run("mcp remove notes --mcp-config other.json").ends(0, &["Deleted its bundle"]);
    assert_eq!(unpacked(&world), [handmade]);
}

#[test]
fn a_bundle_stays_when_its_entry_has_moved_to_the_project() {
    let world = World::new();
    Zip::bundle(json!({})).save(&world, "a.mcpb");
    world.ok("mcp install a.mcpb --yes");
    world.write("work/.mcp.json", world.read("home/config.json"));

    world.ok("mcp remove notes --scope user");
    assert_eq!(unpacked(&world).len(), 1);
}

#[test]
fn the_next_install_deletes_what_a_killed_one_left() {
    let world = World::new();
    Zip::bundle(json!({})).save(&world, "a.mcpb");
    world.ok("mcp install a.mcpb --yes");
    let folder = unpacked(&world).remove(0);
    world.ok("mcp remove notes");
    world.write(folder.with_file_name(".draft/half").to_str().unwrap(), "");

    world.ok("mcp install a.mcpb --yes");
    assert!(!folder.join("half").exists());
    assert_eq!(unpacked(&world), [folder]);
}
