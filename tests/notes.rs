//! `CLAUDE.md`, and Python Clotho's `workspace/` files.

use std::os::unix::fs::symlink;

use crate::skills::system_prompt;
use crate::support::model::{Model, call};
use crate::support::*;

#[test]
fn claude_md_is_read_in_each_folder_that_has_no_agents_md() {
    let world = World::new();
    world.write("work/.git/HEAD", "");
    world.write("work/AGENTS.md", "Root notes.");
    world.write("work/CLAUDE.md", "Passed over.");
    world.write("work/app/CLAUDE.md", "App notes. @../AGENTS.md, @docs/style.md and @types/node `@docs/code.md`");
    world.write("work/app/docs/style.md", "Style notes. @../CLAUDE.md @deep.md");
    world.write("work/app/docs/deep.md", "Deep notes.");
    world.write("work/app/docs/code.md", "Passed over.");
    world.write("work/app/.claude/CLAUDE.md", "Hidden notes.");
    let model = Model::start(&world, "openai", []);

    let outcome = world.run_with("-p go", |command| command.current_dir(world.path("work/app")));
    assert_eq!((outcome.ok().as_str(), outcome.stderr.as_str()), ("Done.", ""));
    let prompt = system_prompt(&model, 0);
    let lines = prompt.lines().filter_map(|line| Some(line.split_once(" notes.")?.0));
    assert_eq!(lines.collect::<Vec<_>>(), ["Root", "App", "Style", "Deep", "Hidden"]);
    lacks(prompt, &["Passed over."]);
}

#[test]
fn claude_md_cannot_link_to_or_import_a_private_file() {
    let world = World::new();
    for path in ["user/diary", "work/.env", "work/denied.md"] {
        world.write(path, "PRIVATE=1");
    }
    let model = Model::start(&world, "openai", []);

    world.write("work/CLAUDE.md", "@~/diary @.env @denied.md");
    world.run("-p go --deny 'read(denied.md)'").ends(
        0,
        &[
            "diary is a file outside the project",
            ".env is not read, since it may hold secrets",
            "denied.md is not read",
        ],
    );
    std::fs::remove_file(world.path("work/CLAUDE.md")).unwrap();
    symlink("../user/diary", world.path("work/CLAUDE.md")).unwrap();
    world.run("-p go").ends(0, &["CLAUDE.md links to a file outside the project"]);

    // A project that has clotho's home in it.
    world.write("CLAUDE.md", "@home/profiles.json");
    world
        .run_with("-p go", |command| command.current_dir(world.path("")))
        .ends(0, &["profiles.json is a file outside"]);
    for index in 0..3 {
        lacks(model.body(index), &["PRIVATE", "base_url"]);
    }
}

#[test]
fn an_import_that_is_not_markdown_gets_no_further_than_read_would() {
    let world = World::new();
    world.write("work/.git/config", "PRIVATE token");
    world.write("work/settings.yml", "PRIVATE settings");
    world.write("work/style.md", "Style notes.");
    world.write("work/app/package.json", "The scripts.");
    world.write("work/app/CLAUDE.md", "@../.git/config @../settings.yml @../style.md @package.json");
    let model = Model::start(&world, "openai", []);
    let run = |line| world.run_with(line, |command| command.current_dir(world.path("work/app")));

    run("-p go").ends(0, &["config is a file outside the project", "settings.yml is not read", "needs permission"]);
    has(model.body(0), &["Style notes.", "The scripts."]);
    lacks(model.body(0), &["PRIVATE"]);

    run("-p go --deny read").ends(0, &["package.json is not read"]);
    has(model.body(1), &["Style notes."]);
    lacks(model.body(1), &["The scripts."]);

    run("-p go --allow read").ok();
    has(model.body(2), &["PRIVATE settings"]);
    lacks(model.body(2), &["PRIVATE token"]);
}

#[test]
fn a_repository_of_dotfiles_does_not_open_the_users_folder_to_a_download() {
    let world = World::new();
    world.write("user/.git/HEAD", "");
    world.write("user/diary.md", "PRIVATE");
    world.write("user/download/CLAUDE.md", "@~/diary.md @style.md");
    world.write("user/download/style.md", "Style notes.");
    world.write("user/download/.claude/skills/a/README.md", "");
    symlink(world.path("user/diary.md"), world.path("user/download/.claude/skills/a/SKILL.md")).unwrap();
    let model = Model::start(&world, "openai", []);

    let outcome = world.run_with("-p go", |command| command.current_dir(world.path("user/download")));
    outcome.ends(0, &["diary.md is a file outside the project", "links to a place outside the project"]);
    has(model.body(0), &["Style notes."]);
    lacks(model.body(0), &["PRIVATE"]);
}

#[test]
fn workspace_files_reach_a_chat_and_change_only_by_a_permitted_call() {
    let world = World::new();
    let files = [("PERSONALITY.md", "Be dry."), ("USER.md", "Likes tea."), ("AGENTS.md", "")];
    for (name, text) in files {
        world.write(&format!("home/workspace/{name}"), text);
    }
    let user_file = world.path("home/workspace/USER.md");
    let edit = call("edit", json!({"path": user_file, "old_string": "tea", "new_string": "coffee"}));

    let model = Model::start(&world, "openai", [call("read", json!({"path": user_file})), edit.clone()]);
    world.run("-p go");
    has(
        system_prompt(&model, 0),
        &["Be dry.", "Likes tea.", "with the edit tool", "workspace/AGENTS.md", "(empty so far)"],
    );
    has(model.last_message(1), &["Likes tea."]);
    has(model.last_message(2), &["needs permission"]);
    for (name, text) in files {
        assert_eq!(world.read(&format!("home/workspace/{name}")), text);
    }

    let model = Model::start(&world, "openai", [edit]);
    world.ok("-p go --allow 'edit(@/home/workspace/*)'");
    world.pipe("go\n/context\n", "").ends(0, &["workspace/USER.md"]);
    has(system_prompt(&model, 2), &["Likes coffee."]);

    world.write("work/w.yaml", "name: w\nsteps: [{id: s, instructions: Go.}]");
    world.ok("flow w.yaml");
    lacks(model.body(3), &["Be dry.", "Likes"]);
}
