//! The model belongs to the chat.

use crate::editors::{editor, new_session, prompt};
use crate::support::model::{Model, PROVIDERS, Step, call};
use crate::support::terminal::{Terminal, WIDTHS, steady};
use crate::support::*;

fn profile(provider: &str, name: &str, model: &Model) -> Value {
    match provider {
        "responses" => json!({"provider": "openai", "model": name, "base_url": model.url() + "/v1/responses"}),
        _ => json!({"provider": provider, "model": name, "base_url": model.url()}),
    }
}

fn write_profiles(world: &World, profiles: Value) {
    world.write("home/profiles.json", json!({"default": "hosted", "profiles": profiles}));
}

/// The default profile `hosted`, and `local`.
fn two_models(world: &World) -> (Model, Model) {
    let hosted = Model::start(world, "anthropic", []);
    let local = Model::start(world, "ollama", []);
    write_profiles(
        world,
        json!({"hosted": profile("anthropic", "big", &hosted), "local": profile("ollama", "small", &local)}),
    );
    (hosted, local)
}

fn names_asked(model: &Model) -> Vec<String> {
    model.requests().iter().map(|request| request.json["model"].as_str().unwrap().into()).collect()
}

fn resume(world: &World, flags: &str) -> Outcome {
    world.run(&format!("-p again {flags} --chat {}", world.json("chats --json")[0]["id"]))
}

#[test]
fn model_shows_the_choices_and_switches_this_chat_alone() {
    for width in WIDTHS {
        let world = World::new();
        let (hosted, local) = two_models(&world);
        let mut terminal = Terminal::repl_at(&world, width);

        terminal.enter("/model", "Switch with");
        terminal.enter("/model locl", "mean local?");
        terminal.enter("/model gemini/flash", "needs a key");
        terminal.enter("/model local", "(profile local)");
        terminal.enter("hello", "% full");
        insta::assert_snapshot!(format!("model_at_{width}"), steady(&terminal.rows(), &world));

        terminal.enter("/chat new", "This is chat");
        terminal.enter("hello", "cached");
        assert_eq!([names_asked(&local), names_asked(&hosted)], [["small"], ["big"]]);
    }
}

#[test]
fn a_resumed_chat_keeps_its_profile_and_model_unless_a_flag_says_otherwise() {
    let world = World::new();
    let (hosted, local) = two_models(&world);
    world.ok("-p one --profile local --model tiny");
    world.ok("stop");

    resume(&world, "").ok();
    let id = world.json("chats --json")[0]["id"].clone();
    has(world.pipe("", &format!("--chat {id}")).ok(), &["This chat uses ollama/tiny (profile local)."]);
    resume(&world, "--model other").ok();
    assert_eq!(names_asked(&local), ["tiny", "tiny", "other"]);

    resume(&world, "--profile hosted").ok();
    resume(&world, "").ok();
    assert_eq!(names_asked(&hosted), ["big", "big"]);
}

#[test]
fn a_model_of_another_provider_gets_the_default_profile_before_any_other() {
    let world = World::new();
    let (hosted, local) = two_models(&world);
    let other = Model::start(&world, "anthropic", []);
    write_profiles(
        &world,
        json!({
            "another": profile("anthropic", "big", &other),
            "hosted": profile("anthropic", "big", &hosted),
            "local": profile("ollama", "small", &local),
        }),
    );
    world.ok("-p one --profile local");

    resume(&world, "--model anthropic/new").ok();
    assert_eq!(names_asked(&hosted), ["new"]);
}

#[test]
fn a_resumed_chat_keeps_its_level_of_thinking_unless_a_flag_says_otherwise() {
    let world = World::new();
    let model = Model::start(&world, "openai", []);
    world.ok("-p one --thinking high");
    for flags in ["", "--thinking low", ""] {
        resume(&world, flags).ok();
    }

    let levels: Vec<_> = model.requests().iter().map(|request| request.json["reasoning_effort"].clone()).collect();
    assert_eq!(levels, ["high", "high", "low", "low"]);
}

#[test]
fn a_choice_outlives_the_daemon_and_wins_over_the_flags_even_before_the_first_message() {
    for flags in ["", "--profile hosted"] {
        let world = World::new();
        let (hosted, local) = two_models(&world);
        let mut terminal = Terminal::start(&world, flags);
        terminal.await_prompt();
        terminal.enter("/model local", "This chat uses");

        world.ok("stop");
        terminal.await_text("The daemon has stopped");
        terminal.enter("hello", "% full");
        assert_eq!((names_asked(&local), hosted.requests().len()), (vec!["small".into()], 0));

        terminal.enter("/profile use hosted", "Now using");
        terminal.enter("hello", "cached");
        assert_eq!(names_asked(&hosted), ["big"]);
    }
}

#[test]
fn a_chat_whose_model_is_gone_says_so_and_is_sent_nowhere_else() {
    let world = World::new();
    let (hosted, _local) = two_models(&world);
    world.ok("-p private --profile local");
    world.ok("profile remove local");

    resume(&world, "").ends(2, &["this chat's model, ollama/small (profile local), can no longer be used", "/model"]);
    assert_eq!(hosted.requests().len(), 0);

    let id = world.json("chats --json")[0]["id"].clone();
    world.pipe("/model hosted\nagain\n", &format!("--chat {id}")).ends(0, &["can no longer be used", "Done."]);
    has(hosted.body(0), &["private"]);
}

#[test]
fn a_profile_that_has_another_provider_now_takes_over_with_a_warning() {
    let world = World::new();
    let (_hosted, local) = two_models(&world);
    world.ok("-p one");
    write_profiles(&world, json!({"hosted": profile("ollama", "small", &local)}));

    resume(&world, "").ends(0, &["was with anthropic/big (profile hosted), but that profile now has ollama/small"]);
    assert_eq!(resume(&world, "").stderr, "");
}

#[test]
fn a_model_that_the_provider_does_not_know_is_not_kept() {
    let world = World::new();
    let model = Model::start(&world, "openai", [Step::Fail(404, &[], json!({"error": {"message": "no such model"}}))]);
    world.run("-p one --model typo").ends(1, &["no such model"]);

    resume(&world, "").ok();
    assert_eq!(names_asked(&model), ["typo", "m"]);
}

#[test]
fn a_message_that_got_no_answer_is_not_sent_elsewhere_when_the_chat_is_resumed() {
    for begins_hosted in [false, true] {
        let world = World::new();
        let hosted = Model::start(&world, "anthropic", []);
        let local = Model::start(&world, "ollama", [Step::Fail(400, &[], json!({"error": "out of memory"}))]);
        write_profiles(
            &world,
            json!({"hosted": profile("anthropic", "big", &hosted), "local": profile("ollama", "small", &local)}),
        );

        let failed = if begins_hosted {
            world.ok("-p public");
            world.run("-p private --profile local -c")
        } else {
            world.run("-p private --profile local")
        };
        failed.ends(1, &["out of memory"]);

        resume(&world, "").ok();
        assert_eq!(hosted.requests().len(), usize::from(begins_hosted));
        has(local.body(1), &["private"]);
    }
}

#[test]
fn resuming_a_chat_says_so_if_an_earlier_choice_of_profile_replaces_its_model() {
    let world = World::new();
    let (hosted, _local) = two_models(&world);
    world.ok("-p private --profile local");
    let id = world.json("chats --json")[0]["id"].as_str().unwrap().to_owned();

    let repl = world.pipe(&format!("/profile use hosted\n/chat {id}\n"), "");
    repl.ends(0, &["was with ollama/small (profile local), and anthropic/big (profile hosted) takes over"]);
    assert_eq!(resume(&world, "--profile local").stderr, "");
    assert_eq!(hosted.requests().len(), 0);
}

#[test]
fn a_chat_of_an_earlier_release_gets_the_profile_that_has_its_model() {
    let world = World::new();
    let (hosted, local) = two_models(&world);
    for (id, model) in [("known", "ollama/small"), ("gone", "ollama/gone")] {
        let answer = json!({"role": "assistant", "text": "Hi.", "model": model});
        world.write(
            &format!("home/chats/{id}.jsonl"),
            format!("{}\n{answer}\n", json!({"version": 1, "title": "", "folder": "/"})),
        );
    }

    assert_eq!(world.run("-p again --chat known").stderr, "");
    world
        .run("-p again --chat gone")
        .ends(0, &["was with ollama/gone, which no profile has, so anthropic/big takes over"]);
    assert_eq!([names_asked(&local), names_asked(&hosted)], [["small"], ["big"]]);
}

#[test]
fn each_of_an_editors_chats_has_its_own_model() {
    let world = World::new();
    let (hosted, local) = two_models(&world);
    let mut editor = editor(&world);
    let sessions = [new_session(&mut editor, &world), new_session(&mut editor, &world)];

    editor.request("_clotho/chats/model", json!({"chat": sessions[0]["sessionId"], "name": "local"}));
    editor.request("session/prompt", prompt(&sessions[0], "first"));
    editor.request("session/prompt", prompt(&sessions[1], "second"));
    has(local.body(0), &["first"]);
    has(hosted.body(0), &["second"]);
}

#[test]
fn a_chat_with_calls_and_thinking_moves_from_each_provider_to_the_next() {
    let world = World::new();
    world.write("work/found.txt", "");
    let models = PROVIDERS.map(|provider| Model::start(&world, provider, [call("glob", json!({"pattern": "*"}))]));
    let profiles =
        PROVIDERS.into_iter().zip(&models).map(|(provider, model)| (provider, profile(provider, provider, model)));
    world.write("home/profiles.json", json!({"profiles": profiles.collect::<Value>()}));

    let lines: String = PROVIDERS.iter().map(|provider| format!("/model {provider}\nlook\n")).collect();
    lacks(world.pipe(&lines, "").stderr, &["error", "warning"]);
    for (earlier_turns, model) in models.iter().enumerate() {
        let body = model.body(0).to_string();
        assert_eq!(body.matches("found.txt").count(), earlier_turns);
        lacks(body, &["\"signed\""]);
    }
    assert_eq!(world.json("usage --json")["models"].as_array().unwrap().len(), PROVIDERS.len());
}
