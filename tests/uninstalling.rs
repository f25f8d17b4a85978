//! `uninstall`, and what `--purge` deletes and keeps.

use std::os::unix::fs::symlink;

use crate::support::remote::{Script, logged_in};
use crate::support::terminal::Terminal;
use crate::support::*;

const CURSOR: &str = "user/.cursor/mcp.json";

/// Cursor's own server is disabled in favour of clotho's, and Codex is connected too.
fn connected() -> World {
    let world = World::new();
    world.write(CURSOR, json!({"mcpServers": {"a": {"command": "srv", "args": ["theirs"]}}}));
    world.ok("mcp import");
    world.ok("mcp connect cursor --replace");
    world.ok("mcp connect codex");
    lacks(world.read(CURSOR), &["theirs"]);
    world
}

fn names_in(world: &World, folder: &str) -> Vec<String> {
    let entries = world.path(folder).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn clients_are_restored_the_daemon_is_stopped_and_the_home_stays() {
    let world = connected();
    world.run_with("mcp connect zed", |command| command.env("CLOTHO_HOME", world.path("other"))).ok();
    let daemon = world.daemon_pid();

    let outcome = world.run("uninstall");
    outcome.ends(0, &["  disconnect Cursor", "  disconnect Codex", "  stop the daemon", "To remove clotho itself"]);
    assert_eq!(world.read_json(CURSOR), json!({"mcpServers": {"a": {"command": "srv", "args": ["theirs"]}}}));
    lacks(world.read("user/.codex/config.toml"), &["clotho"]);
    has(world.read("user/.config/zed/settings.json"), &["clotho"]);
    has(world.read("home/config.json"), &["theirs"]);
    await_gone(daemon);

    world.run("uninstall").ends(0, &["nothing to undo"]);
}

#[cfg(target_os = "linux")]
#[test]
fn the_service_is_removed() {
    let world = World::new();
    world.script("systemctl", r#"echo "$*" > @/systemctl-$2"#);
    world.ok("service install");
    std::fs::remove_file(world.path("systemctl-disable")).unwrap();

    world.run("uninstall").ends(0, &["  remove the service"]);
    has(world.read("systemctl-disable"), &["--user disable --now clotho-"]);
    assert_eq!(names_in(&world, "user/.config/systemd/user"), [""; 0]);
}

#[test]
fn a_purge_changes_nothing_until_it_is_agreed_to() {
    let world = connected();
    world.run("uninstall --purge").ends(2, &["and all that is in it", "pass --yes"]);

    let mut terminal = Terminal::start(&world, "uninstall --purge");
    terminal.answer("Continue? [y/N]", "n");
    terminal.await_text("Nothing was changed");
    has(world.read(CURSOR), &["clotho"]);
    world.ok("status");

    let mut terminal = Terminal::start(&world, "uninstall --purge");
    terminal.answer("Continue? [y/N]", "y");
    terminal.await_text("To remove clotho itself");
    assert!(!world.path("home").exists());
}

#[test]
fn a_purge_revokes_logins_also_that_of_a_server_in_no_config() {
    for is_configured in [true, false] {
        let (remote, world) = logged_in(Script::default());
        world.pipe("planted", "secret set PIN").ok();
        if !is_configured {
            world.ok("stop");
            world.configure(json!({}));
            std::fs::rename(world.path("home/mcp/tokens/r.json"), world.path("home/mcp/tokens/r@0f.json")).unwrap();
        }
        assert_eq!(remote.script().refresh_tokens.len(), 1);

        world.run("uninstall --purge --yes").ends(0, &["Revoked the login to r."]);
        assert!(remote.script().refresh_tokens.is_empty());
        assert!(!world.path("home").exists());
    }
}

#[test]
fn a_purge_says_that_a_login_which_it_cannot_revoke_is_deleted() {
    let world = World::new();
    world.write("home/mcp/tokens/r.json", "{}");

    world.run("uninstall --purge --yes").ends(1, &["could not revoke the login to r", "end it in your account"]);
    assert!(!world.path("home/mcp").exists());
}

#[test]
fn one_failure_stops_no_other_step_and_loses_no_disabled_entry() {
    let world = connected();
    let good = world.read(CURSOR);
    world.write(CURSOR, &good[..good.len() - 3]);

    world.run("uninstall --purge --yes").ends(1, &["could not disconnect Cursor", "mcp.json:", "run this again"]);
    lacks(world.read("user/.codex/config.toml"), &["clotho"]);
    assert_eq!(names_in(&world, "home"), ["switched-off.json"]);

    world.write(CURSOR, good);
    world.ok("uninstall --purge --yes");
    has(world.read(CURSOR), &["theirs"]);
    assert!(!world.path("home").exists());
}

#[test]
fn in_a_shared_folder_only_what_is_certainly_clothos_is_deleted() {
    let world = World::new();
    let user_folder = world.path("user").display().to_string();
    let world = world.setting("CLOTHO_HOME", &user_folder);
    let theirs = [".env", "history", "runs/marathon.jsonl", "skills/cooking.md", "mcp/notes.md"];
    for name in theirs {
        world.write(&format!("user/{name}"), "");
    }
    world.write("user/runs/0123456789ab.jsonl", "");
    world.write("user/chats/0123456789ab.model.json", "");
    world.pipe("planted", "secret set PIN").ok();
    world.write("user/trust.json", "{}");

    world.run("uninstall --purge --yes").ends(0, &["but not .env, history, mcp, runs, skills, trust.json"]);
    assert_eq!(names_in(&world, "user"), [".env", "history", "mcp", "runs", "skills", "trust.json"]);
    assert_eq!(names_in(&world, "user/runs"), ["marathon.jsonl"]);
    assert_eq!(names_in(&world, "user/mcp"), ["notes.md"]);
}

#[test]
fn python_clotho_keeps_its_chats_and_the_config_that_it_shares() {
    let world = World::new().setting("CLOTHO_HOME", "");
    world.write("user/.clotho/config.json", json!({"mcpServers": {"s": {"command": "srv"}}}));
    world.write("user/.clotho/projects/chat.jsonl", "");
    world.ok("call s.echo");

    world.run("uninstall --purge --yes").ends(0, &["but not config.json, projects"]);
    assert_eq!(names_in(&world, "user/.clotho"), ["config.json", "projects"]);
}

#[test]
fn a_link_in_the_home_is_deleted_and_its_target_is_not() {
    let world = World::new();
    world.write("dotfiles/config.json", "{}");
    world.write("dotfiles/skills/a/SKILL.md", "mine");
    std::fs::create_dir(world.path("real")).unwrap();
    symlink("real", world.path("home")).unwrap();
    for name in ["config.json", "skills"] {
        symlink(world.path("dotfiles").join(name), world.path("home").join(name)).unwrap();
    }

    world.ok("uninstall --purge --yes");
    assert!(!world.path("home").is_symlink() && !world.path("real").exists());
    assert_eq!([world.read("dotfiles/config.json"), world.read("dotfiles/skills/a/SKILL.md")], ["{}", "mine"]);
}

#[test]
fn a_purge_deletes_this_homes_sandbox_caches_and_not_anothers() {
    let config = json!({"mcpServers": {"s": {"command": "srv", "sandbox": {"read": []}}}});
    let world = World::with_config(config.clone());
    world.write("other/config.json", config);
    // The cache is made whether or not this system can enforce the sandbox.
    world.run_with("call s.echo --no-daemon", |command| command.env("CLOTHO_HOME", world.path("other")));
    let theirs = names_in(&world, "user/.cache/clotho");
    world.run("call s.echo");
    assert_ne!(names_in(&world, "user/.cache/clotho"), theirs);

    world.run("uninstall --purge --yes").ends(0, &["sandbox caches"]);
    assert_eq!(names_in(&world, "user/.cache/clotho"), theirs);
}

#[test]
fn what_was_said_to_stay_stays_when_the_folder_changes_before_the_answer() {
    let world = World::with_config(json!({}));
    world.write("home/.config.json.swp", "");
    let mut terminal = Terminal::start(&world, "uninstall --purge");
    terminal.await_text("config.json");

    std::fs::remove_file(world.path("home/.config.json.swp")).unwrap();
    terminal.answer("Continue? [y/N]", "y");
    terminal.await_text("To remove clotho itself");
    assert_eq!(names_in(&world, "home"), ["config.json"]);
}

/// If this fails for a new path, list that in `uninstall/owned.rs`.
#[test]
fn a_purge_knows_every_path_that_a_home_has() {
    let world = World::new();
    let joined = include_str!("../shared/src/home.rs").split("self.0.join(").skip(1);
    let names = joined.map(|rest| rest.strip_prefix('"').expect("a literal path").split('"').next().unwrap());
    let of_python_clotho = ["projects", "workspace"];
    for name in names.filter(|name| !of_python_clotho.contains(name)) {
        world.write(&format!("home/{name}"), r#"{"version": 1, "files": {}}"#);
    }
    assert!(names_in(&world, "home").len() > 20);

    world.run("uninstall --purge").ends(2, &["and all that is in it"]);
}
