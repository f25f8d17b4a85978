//! Skills, from the home and from projects.

use std::os::unix::fs::symlink;

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, Step, call};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

/// Its description is `About NAME.`, and its body is `Body of NAME.`
fn add_skill(world: &World, folder: &str, name: &str) {
    let text = format!("---\nname: {name}\ndescription: About {name}.\n---\nBody of {name}.\n");
    world.write(&format!("{folder}/{name}/SKILL.md"), text);
}

fn read(world: &World, path: &str) -> Step {
    call("read", json!({"path": world.path(path)}))
}

pub(crate) fn system_prompt(model: &Model, index: usize) -> String {
    model.body(index)["messages"][0]["content"].as_str().unwrap().into()
}

#[test]
fn only_names_descriptions_and_paths_enter_the_prompt_until_a_skill_is_read() {
    let world = World::new();
    let model = Model::start(&world, "openai", [Step::Say("None."), read(&world, "home/skills/a/SKILL.md")]);
    world.ok("-p go");
    lacks(system_prompt(&model, 0).to_lowercase(), &["skill", "workspace"]);

    for (folder, name) in [("home/skills", "a"), ("user/.agents/skills", "b"), ("user/.claude/skills", "c")] {
        add_skill(&world, folder, name);
    }
    symlink("../../.agents/skills/b", world.path("user/.claude/skills/b")).unwrap();
    world.write("home/skills/manual/SKILL.md", "---\ndescription: About it.\ndisable-model-invocation: true\n---\nGo.");
    let outcome = world.run("-p go");

    assert_eq!((outcome.ok().as_str(), outcome.stderr.as_str()), ("Done.", ""));
    has(system_prompt(&model, 1), &["/home/skills/a/SKILL.md): About a.", "About b.", "About c."]);
    lacks(model.body(1), &["Body of", "manual", ".claude/skills/b"]);
    has(model.last_message(2), &["Body of a."]);

    let listed = world.json("skills --json");
    let path = world.path("home/skills/a/SKILL.md");
    assert_eq!(listed[0], json!({"name": "a", "description": "About a.", "path": path, "error": null, "warnings": []}));
    assert_eq!(listed.as_array().unwrap().len(), 4);

    world.ok("-p go --deny read");
    lacks(model.body(3), &["About a."]);
}

#[test]
fn a_skill_opens_its_own_folder_to_read_and_grants_nothing_else() {
    let flags: &[&str] = if cfg!(target_os = "linux") { &["", "--sandbox"] } else { &[""] };
    for flag in flags {
        let world = World::new();
        world.write("home/skills/a/SKILL.md", "---\ndescription: d\nallowed-tools: Bash Write bash write\n---\nGo.");
        world.write("home/skills/a/references/more.md", "More.");
        for private in ["home/skills/a/.env", "home/skills/notes", "user/diary"] {
            world.write(private, "PRIVATE=1");
        }
        symlink(world.path("user/diary"), world.path("home/skills/a/link")).unwrap();

        let paths = ["references/more.md", "link", ".env", "../notes", "../../profiles.json"];
        let mut steps = paths.map(|path| read(&world, &format!("home/skills/a/{path}"))).to_vec();
        steps.push(call("bash", json!({"command": "true"})));
        steps.push(call("write", json!({"path": world.path("home/skills/a/new"), "content": ""})));
        let model = Model::start(&world, "openai", steps);
        world.run(&format!("-p /a {flag}"));

        has(model.last_message(1), &["More."]);
        for index in 2..=7 {
            has(model.last_message(index), &["needs permission"]);
        }
    }
}

#[test]
#[cfg(target_os = "linux")]
fn skills_are_looked_for_at_the_start_of_a_turn_and_never_by_a_call() {
    let world = World::new();
    let skill = world.path("user/.claude/skills/a/SKILL.md");
    let write = call("write", json!({"path": skill, "content": "Body of a."}));
    let read = call("read", json!({"path": skill}));
    let model = Model::start(&world, "openai", [write, read.clone(), Step::Say("One."), read]);

    world.pipe("one\ntwo\n", "--allow write").ok();
    has(model.last_message(2), &["needs permission"]);
    has(model.last_message(4), &["Body of a."]);

    world.run("call read path=@/user/.claude/skills/a/SKILL.md --sandbox").ends(1, &["the sandbox is on"]);
}

#[test]
fn a_projects_skill_needs_trust_and_again_when_it_changes() {
    let world = World::new();
    add_skill(&world, "work/.claude/skills", "deploy");
    world.write("home/skills/deploy/SKILL.md", "---\ndescription: My own.\n---\nMine.");
    add_skill(&world, "work/.agents/skills", "lint");
    let model = Model::start(&world, "openai", []);

    let chat = world.pipe("one\n/lint\ntwo\n/trust\nthree\n", "");
    assert_eq!(chat.stderr.matches("new or changed skills (lint, deploy); run `clotho trust`").count(), 1, "{chat:?}");
    chat.ends(0, &["the skill lint is not used", "  deploy: About deploy.", "Trusted 2 skills."]);
    has(system_prompt(&model, 1), &["My own."]);
    lacks(system_prompt(&model, 1), &["lint", "About deploy."]);
    has(system_prompt(&model, 2), &["About lint.", "About deploy."]);
    lacks(system_prompt(&model, 2), &["My own."]);

    world.write("work/.agents/skills/lint/SKILL.md", world.read("work/.agents/skills/lint/SKILL.md") + "Changed.");
    world.run("-p go").ends(0, &["new or changed skills (lint)"]);
    lacks(system_prompt(&model, 3), &["About lint."]);

    assert_eq!(world.ok("trust --revoke"), "No longer trusting 2 skills.");
    world.run("-p go").ends(0, &["(lint, deploy)"]);
}

#[test]
fn trust_in_a_skill_that_was_stored_earlier_holds() {
    let world = World::new();
    world.write("home/trust.json", include_str!("samples/version-2/trust-with-a-skill.json"));
    add_skill(&world, "work/.agents/skills", "lint");
    let listed = world.json("skills --json");
    assert_eq!((&listed[0]["name"], &listed[0]["error"]), (&json!("lint"), &Value::Null));
}

#[test]
fn the_users_own_skills_need_no_trust_in_the_users_folder() {
    let world = World::new();
    add_skill(&world, "user/.claude/skills", "a");
    let outcome = world.run_with("trust", |command| command.current_dir(world.path("user")));
    outcome.ends(0, &["nothing new to trust"]);
}

#[test]
fn each_problem_is_listed_by_its_cause() {
    let world = World::new();
    add_skill(&world, "home/skills", "twice");
    add_skill(&world, "user/.claude/skills", "twice");
    add_skill(&world, "home/skills", "denied");
    add_skill(&world, "user/private", "linked");
    add_skill(&world, "work/.clotho/skills", "new");
    symlink(world.path("user/private/linked"), world.path("work/.clotho/skills/linked")).unwrap();
    world.write("home/skills/open/SKILL.md", "---\nname: open\nBody");
    world.write("home/skills/large/SKILL.md", "x".repeat(300_000));
    world.write("home/skills/not-a-skill/README.md", "Nothing.");
    world.write("user/credentials", "PRIVATE");
    world.write("home/skills/installed/README.md", "");
    symlink(world.path("user/credentials"), world.path("home/skills/installed/SKILL.md")).unwrap();

    let outcome = world.run("skills --deny 'read(@/home/skills/denied/**)'");
    insta::assert_snapshot!("problems", steady(&outcome.stderr, &world));
    has(outcome.ok(), &["twice", "About twice."]);
}

#[test]
fn python_clothos_skills_work_though_they_are_not_yaml() {
    let world = World::new();
    world.write("home/skills/commit/SKILL.md", "---\nname : Git Commit\ndescription: [git] Use when: #asked\n---\nGo.");
    world.write("home/skills/bare/SKILL.md", "Only instructions.");
    world.write("home/skills/windows/skill.md", "\u{feff}---\r\nName:\twin\r\nDescription: \"Saved: so\"\r\n---\r\n");

    let listed = world.json("skills --json");
    let found: Vec<_> = listed
        .as_array()
        .unwrap()
        .iter()
        .map(|skill| json!([skill["name"], skill["description"], skill["error"]]))
        .collect();
    assert_eq!(
        json!(found),
        json!([["bare", "", null], ["commit", "[git] Use when: #asked", null], ["win", "Saved: so", null]])
    );
}

/// Limit: Skills
/// Limit: The list of skills, for a model
#[test]
fn too_many_skills_are_cut_to_fit_with_a_warning() {
    let world = World::new().capped();
    for number in 0..201 {
        world.write(
            &format!("home/skills/s{number:03}/SKILL.md"),
            format!("---\ndescription: {}\n---", "x".repeat(900)),
        );
    }
    let model = Model::start(&world, "openai", []);
    world.run("-p go").ends(0, &["more than the limit of 200 skills", "descriptions are cut at 80 characters"]);
    has(system_prompt(&model, 0), &["- s199 "]);
    lacks(system_prompt(&model, 0), &["- s200 ", &"x".repeat(81)]);

    model.set_profile(&world, json!({"context_window": 8000}));
    world.run("-p go").ends(0, &["are left out"]);
    assert!(system_prompt(&model, 1).len() < 4000);
}

#[test]
fn a_skill_is_invoked_by_name_with_arguments_in_an_editor_too() {
    let world = World::new();
    world.write("home/skills/fix/SKILL.md", "---\ndescription: Fixes.\n---\nFix issue $ARGUMENTS now.");
    add_skill(&world, "home/skills", "status");
    let model = Model::start(&world, "openai", []);

    let chat = world.pipe("/fix 12 'fast\n/status\n/skill:status\n/skill:nope\n/nope\n", "");
    chat.ends(0, &["there is no skill nope", "there is no command /nope"]);
    has(model.last_message(0), &["/fix 12 'fast", "Fix issue 12 'fast now.", "home/skills/fix/SKILL.md"]);
    has(model.last_message(1), &["Body of status."]);
    assert_eq!(model.requests().len(), 2);

    let mut editor = editor(&world);
    let session = new_session(&mut editor, &world);
    editor.request("session/prompt", prompt(&session, "/fix 7"));
    has(model.last_message(2), &["Fix issue 7 now."]);
}

#[test]
fn a_loaded_skill_survives_each_summary() {
    let world = World::new();
    for name in ["was-read", "unused"] {
        add_skill(&world, "home/skills", name);
    }
    world.write("home/skills/invoked/SKILL.md", "---\ndescription: d\n---\nWork on $ARGUMENTS.");
    let model = Model::start(&world, "openai", [read(&world, "home/skills/was-read/SKILL.md")]);

    world.pipe("/invoked this\n/compact\nnext\n/compact\nlast\n", "").ok();
    for index in [3, 5] {
        let request = model.body(index).to_string();
        let counts =
            ["Body of was-read.", "Work on this.", "Body of unused."].map(|text| request.matches(text).count());
        assert_eq!(counts, [1, 1, 0], "{request}");
    }
    lacks(model.body(4), &["Body of was-read."]);
}

#[test]
fn the_repl_offers_a_projects_skills_lists_them_and_completes_their_names() {
    for columns in WIDTHS {
        let world = World::new();
        add_skill(&world, "work/.agents/skills", "deploy");
        add_skill(&world, "user/.claude/skills", "pdf");
        let model = Model::start(&world, "openai", [Step::Say("Deployed.")]);

        let mut terminal = Terminal::start_at(&world, "", columns);
        terminal.await_text("  deploy: About deploy.");
        terminal.answer("Use them? [y/N]", "y");
        terminal.await_prompt();
        terminal.enter("/skills", "SKILL ");
        let rows = terminal.rows();
        insta::assert_snapshot!(format!("listing_{columns}"), rows[rows.find("> /skills").unwrap()..]);

        let complete = || {
            terminal.press("\x15/depl\t");
            sleep_seconds(0.05);
            terminal.text()
        };
        eventually(complete, |screen| screen.ends_with("> /deploy"));
        terminal.enter("now", "Deployed.");
        has(model.last_message(0), &["/deploy now", "Body of deploy."]);
    }
}
