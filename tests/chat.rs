//! Turns, permissions and stored chats, with a scripted model.

use std::time::{Duration, SystemTime};

use rustix::process::Signal;

use crate::support::model::{Model, Step, call};
use crate::support::terminal::Terminal;
use crate::support::*;

pub(crate) fn world(env: Value) -> World {
    World::with_config(json!({"mcpServers": {"s": fixture(env)}, "permissions": {"mode": "autonomous"}}))
}

pub(crate) fn raw(result: Value) -> Step {
    call("s__raw", json!({"result": result.to_string()}))
}

fn latest_chat(world: &World) -> String {
    world.json("chats --json")[0]["id"].as_str().unwrap().into()
}

pub(crate) fn roles(body: &Value) -> String {
    let messages = body["messages"].as_array().unwrap();
    let roles: Vec<_> = messages.iter().map(|message| message["role"].as_str().unwrap()).collect();
    roles.join(" ")
}

#[test]
fn print_puts_only_the_answer_on_stdout_and_takes_stdin() {
    let world = world(json!({}));
    let model = Model::start(
        &world,
        "openai",
        [call("s__echo", json!({"id": 9007199254740993u64})), Step::Say("It is **so**.")],
    );

    let outcome = world.pipe("piped @s:memo://today", "-p explain this");
    assert_eq!(outcome.ok(), "It is **so**.");
    assert_eq!(outcome.stderr, "");
    assert_eq!(model.last_message(0), "explain this\npiped @s:memo://today");
    assert_eq!(model.last_message(1), r#"{"id":9007199254740993}"#);

    world.run("agent again --verbose").ends(0, &["MCP loaded 12 tool(s) from server(s) [s]"]);
    world.run("-p").ends(2, &["give a prompt"]);
}

#[test]
fn the_system_prompt_has_project_notes_instructions_and_missing_servers() {
    let world = World::with_servers(json!({"s": {"command": "srv"}, "db": {"command": "absent"}}));
    world.write("work/AGENTS.md", "\u{feff}Use tabs.");
    let model = Model::start(&world, "openai", []);

    world.run("-p go").ends(0, &["warning: db is unavailable"]);
    has(
        &model.body(0)["messages"][0],
        &[
            "Use tabs.",
            "The server s says of its tools:\\nMind the gap.",
            "db is unavailable",
            "`absent` was not found",
        ],
    );

    world.configure(json!({"mcpServers": {"db": {"command": "absent", "required": true}}}));
    world.run("-p go").ends(1, &["db is unavailable", "`required`"]);
    assert_eq!(model.requests().len(), 1);
}

#[test]
fn without_a_terminal_an_ask_rule_refuses_unless_a_flag_allows() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    for (flags, runs) in [("", 0), ("--allow s__e*", 1), ("--yolo", 2), ("--yolo --deny s", 2)] {
        let _model = Model::start(&world, "openai", [call("s__echo", json!({}))]);
        let outcome = world.run(&format!("-p go {flags}"));
        outcome.ends(
            0,
            if flags.is_empty() {
                &["s__echo needs permission, and there is no terminal to ask on. Pass --allow s__echo."]
            } else {
                &[]
            },
        );
        assert_eq!(world.journal("tools/call").len(), runs, "{flags}");
    }
}

#[test]
fn permission_is_given_once_for_this_chat_or_always() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let twice = |answer| [call("s__echo", json!({})), call("s__echo", json!({})), Step::Say(answer)];
    let _model = Model::start(&world, "openai", [twice("First."), twice("Second."), twice("Third.")].concat());
    let mut repl = Terminal::repl(&world);

    repl.press("one\r");
    repl.answer("[n] no:", "y");
    repl.await_text("✓");

    repl.answer("[n] no:", "c");
    repl.await_text("First.");
    repl.await_prompt();

    repl.enter("/chat new", "This is chat");
    repl.press("two\r");
    repl.answer("[n] no:", "a");

    repl.await_text("Second.");
    assert_eq!(world.json("permissions --json")["tool_overrides"], json!({"s__echo": "allow"}));
    assert_eq!(world.ok("-p three"), "Third.");
    assert_eq!(world.journal("tools/call").len(), 6);
}

#[test]
fn always_can_be_revoked_in_the_same_chat_and_ctrl_d_means_no() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let once = |answer| [call("s__echo", json!({})), Step::Say(answer)];
    let model = Model::start(&world, "openai", [once("First."), once("Second.")].concat());
    let mut repl = Terminal::repl(&world);

    repl.press("one\r");
    repl.answer("[n] no:", "a");
    repl.await_text("First.");
    repl.await_prompt();

    world.ok("permission clear s__echo");
    repl.press("two\r");
    eventually(|| repl.text(), |screen| screen.trim_end().ends_with("[n] no:"));

    repl.press("\u{4}");
    repl.await_text("Second.");
    assert_eq!(model.last_message(3), "Error: s__echo was not run: the user said no");
}

#[test]
fn a_secret_in_a_builtins_output_does_not_reach_the_model() {
    let server = json!({"command": "srv", "env": {"TOKEN": "planted1", "DB_PASSWORD": "postgres"}});
    let world = World::with_servers(json!({"s": server, "off": {"command": "srv --token planted4", "enabled": false}}))
        .setting("GEMINI_API_KEY", "planted3");

    world.pipe("planted2", "secret set UNUSED").ok();
    world.write("work/notes", "planted1 planted2 planted3 planted4 postgres");
    let steps = [call("read", json!({"path": "notes"})), call("bash", json!({"command": "cat notes"}))];
    let model = Model::start(&world, "openai", steps);
    world.ok("-p go --yolo");

    for request in [1, 2] {
        has(model.last_message(request), &["[secret] [secret] [secret] [secret] postgres", "never write it"]);
    }
}

#[test]
fn independent_calls_run_concurrently_and_their_results_keep_their_order() {
    let world = world(json!({"TOOLS": "@/tools"}));
    world.write("tools", json!([{"name": "sleep"}, {"name": "notify"}]));

    // The first never ends by itself, so the second arrives only if they run side by side.
    let calls = vec![("s__sleep", json!({"ms": 60_000})), ("s__sleep", json!({"ms": 1}))];
    let model = Model::start(&world, "openai", [Step::Call(calls)]);

    let mut turn = world.spawn("-p go --verbose");
    turn.await_output("Reading stdin until it ends");

    drop(turn.child.stdin.take());
    turn.await_output("✓ s__sleep ms=1");

    signal(&world.server("s")["pid"], Signal::KILL);
    turn.finish().ok();
    let messages = &model.body(1)["messages"];

    has(&messages[3], &["id0", "outcome unknown"]);
    has(&messages[4], &["id1", "slept"]);
}

#[test]
fn the_tool_list_is_fixed_for_a_turn_and_follows_changes_between_turns() {
    let world = world(json!({"TOOLS": "@/tools"}));
    world.write("tools", json!([{"name": "notify"}, {"name": "sleep"}]));

    world.ok("mcp --check");
    world.write("tools", json!([{"name": "new"}, {"name": "notify"}, {"name": "sleep"}]));
    let steps = [
        call("s__notify", json!({"method": "notifications/tools/list_changed"})),
        call("s__sleep", json!({"ms": 300})),
        call("s__new", json!({})),
    ];
    let model = Model::start(&world, "openai", steps);
    world.ok("-p go");

    has(model.last_message(3), &["There is no tool `s__new`"]);
    eventually(|| world.tool_names("").len(), |count| *count == 3);

    world.ok("-p again");
    assert_eq!([0, 3, 4].map(|request| model.tools(request).len()), [14, 14, 15]);
}

/// Limit: A turn
#[test]
fn a_turn_has_a_cap_on_its_steps_and_bad_arguments_do_not_end_it() {
    let world = world(json!({})).capped();
    let model = Model::start(&world, "openai", vec![call("s__echo", json!("{\"cut\": ")); 60]);

    world.run("-p go").ends(1, &["limit of steps, 50;"]);
    has(model.last_message(1), &["not a valid JSON object"]);
    assert_eq!(model.requests().len(), 50);
    assert_eq!(world.journal("tools/call").len(), 0);
}

#[test]
fn a_long_result_is_a_marked_preview_with_the_rest_in_a_private_file() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", [call("s__big", json!({"bytes": 1_000_000}))]);

    world.run("-p go").ends(0, &["the result of s__big was cut"]);
    let preview = model.last_message(1);
    let path = preview.rsplit_once("all of it is in ").unwrap().1.split_once("]\n").unwrap().0;

    assert!(preview.len() < 60_000);
    assert_eq!(std::fs::read(path).unwrap().len(), 1_000_000);
    assert_eq!(mode_of(path.into()), 0o600);

    world.ok("permission mode readonly");
    world.ok(&format!("call read path={path}"));
}

#[test]
fn everything_in_a_result_and_a_definition_reaches_the_model() {
    let world = world(json!({"TOOLS": "@/tools"}));
    world.write("tools", json!([{"name": "raw", "annotations": {"destructiveHint": true}, "outputSchema": {"properties": {"total": {"type": "number"}}}}]));
    let result = r#"{"content":[],"structuredContent":{"total":123456789012345678901234},"isError":true,"_meta":{"trace":"t1"}}"#;
    let model = Model::start(&world, "openai", [call("s__raw", json!({"result": result}))]);

    world.ok("-p go");
    has(&model.body(0)["tools"][12], &["may destroy data", "total"]);
    has(model.last_message(1), &["Error: ", r#"{"total":123456789012345678901234}"#, r#"{"trace":"t1"}"#]);
}

#[test]
fn read_is_paged_and_numbered_for_a_model() {
    let world = world(json!({}));
    world.write("work/long.txt", "line\n".repeat(2500));
    let model = Model::start(
        &world,
        "openai",
        [call("read", json!({"path": "long.txt"})), call("read", json!({"path": "long.txt", "offset": 2500}))],
    );

    world.ok("-p go");
    assert!(model.last_message(1).ends_with("2000\tline\n[The file goes on; read it with offset 2001.]"));
    assert_eq!(model.last_message(2), "2500\tline\n");
}

#[test]
fn too_many_tools_are_searched_and_never_silently_cut() {
    let world = world(json!({"TOOLS": "@/tools"}));
    let tools = (0..128).map(|number| json!({"name": format!("filler{number}")}));
    let weather = json!({"name": "getForecast", "inputSchema": {"properties": {"city": {"type": "string"}}, "required": ["city"]}});
    world.write("tools", tools.chain([weather]).collect::<Value>());
    let wrapped = |arguments: Value| call("call_tool", json!({"name": "s__getForecast", "arguments": arguments}));
    let model = Model::start(
        &world,
        "openai",
        [call("search_tools", json!({"query": "forecasts"})), wrapped(json!({})), wrapped(json!({"city": "Oslo"}))],
    );

    world.run("-p go").ends(0, &["129 tools are too many"]);
    assert_eq!(model.tools(0).len(), 14);
    has(model.last_message(1), &["s__getForecast", "city"]);
    has(model.last_message(2), &["`city` is missing", "inputSchema"]);
    assert_eq!(model.last_message(3), r#"getForecast of fixture got {"city":"Oslo"}"#);
}

#[test]
fn prompts_are_slash_commands_and_resources_are_mentioned() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", []);
    let script = "/prompts\n/resources\n/resources s:memo://today\n/s:greet Ada Lovelace\nwhat is in @s:memo://today? ask @bob:now\n/s:gret\n";

    world.pipe(script, "").ends(0, &["/s:greet  who", "@s:day://{date}", "Buy milk", "did you mean greet"]);
    assert_eq!(model.last_message(0), "Greet \"Ada Lovelace\".");
    has(model.last_message(1), &["what is in", "The resource memo://today:\nBuy milk"]);
}

#[test]
fn ctrl_c_cancels_the_call_and_the_turn_but_not_the_repl() {
    let world = world(json!({}));
    let model = Model::start(
        &world,
        "openai",
        [call("s__sleep", json!({"ms": 100, "steps": 600, "label": "digging"})), Step::Stall("Half a ")],
    );
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.await_text("digging");

    repl.press("\u{3}");
    world.await_journal("notifications/cancelled", 1);
    has(repl.await_prompt(), &["Cancelled."]);

    repl.press("next\r");
    repl.await_text("Half a");

    repl.press("\u{3}");
    repl.await_prompt();

    repl.enter("last", "Done.");
    assert_eq!(roles(&model.body(2)), "system user assistant tool user assistant user");
    has(model.body(2), &["The call was cancelled", "[cut off]"]);
}

#[test]
fn ctrl_c_at_a_question_refuses_and_leaves_the_repl_usable() {
    let world = World::with_servers(json!({"s": fixture(json!({}))}));
    let _model = Model::start(&world, "openai", [call("s__echo", json!({}))]);
    let mut repl = Terminal::repl(&world);

    repl.press("go\r");
    repl.await_text("[n] no:");

    repl.press("\u{3}");
    repl.await_prompt();

    repl.enter("y", "Done.");
    assert_eq!(world.journal("tools/call").len(), 0);
}

#[test]
fn a_time_limit_cancels_a_printed_turn() {
    let world = world(json!({}));
    let _model = Model::start(&world, "openai", [Step::Stall("Well ")]);
    world.run("-p go --timeout 0.5").ends(1, &["timed out"]);
}

#[test]
fn several_lines_typed_or_pasted_are_one_message() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", [Step::Say("First."), Step::Say("Second.")]);
    let mut repl = Terminal::repl(&world);

    repl.enter("one\\\rtwo\u{1b}\rthree", "First.");
    repl.enter("\u{1b}[200~pasted\r/exit\u{1b}[201~", "Second.");
    assert_eq!([model.last_message(0), model.last_message(1)], ["one\ntwo\nthree", "pasted\n/exit"]);
}

#[test]
fn a_chat_and_its_repl_survive_a_daemon_killed_in_a_call() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", [call("s__sleep", json!({"ms": 60_000}))]);
    let mut repl = Terminal::repl(&world);

    repl.press("remember 42\r");
    world.await_journal("tools/call", 1);

    let chat = format!("home/chats/{}.jsonl", latest_chat(&world));
    signal(&world.daemon_pid(), Signal::KILL);
    repl.await_text("the daemon stopped");
    repl.await_prompt();

    world.write(&chat, world.read(&chat) + r#"{"role":"result","id":"id0","par"#);
    repl.enter("and now?", "Done.");
    assert_eq!(roles(&model.body(1)), "system user assistant tool user");
    has(model.body(1), &["remember 42", "outcome is unknown"]);
    assert_eq!(world.journal("tools/call").len(), 1);
}

#[test]
fn a_stored_chat_is_listed_shown_and_continued() {
    let world = world(json!({}));
    let model = Model::start(&world, "openai", [Step::Say("Noted."), Step::Stall("Busy ")]);

    world.ok("-p 'remember 42'");
    let id = latest_chat(&world);
    assert_eq!(mode_of(world.path(&format!("home/chats/{id}.jsonl"))), 0o600);

    let busy = world.spawn(&format!("--chat {id} wait"));
    busy.await_output("Busy");

    world.run(&format!("-p too --chat {id}")).ends(1, &["another turn"]);
    busy.interrupt();
    busy.finish();
    world.pipe(&format!("/chats\n/chat {}\nwhat was it?\n", &id[..4]), "").ends(0, &[&id, "> remember 42\nNoted.\n"]);
    has(model.body(2), &["remember 42"]);
    world.run("-p go --chat ../../x").ends(2, &["no chat"]);
}

#[test]
fn context_shows_the_window_by_server_and_compact_makes_room() {
    let world = world(json!({}));
    let model = Model::start(
        &world,
        "openai",
        [call("s__big", json!({"bytes": 40_000})), Step::Say("Big."), Step::Say("They talked.")],
    );

    world
        .pipe("first\n/context\n/compact\nsecond\n", "")
        .ends(0, &["s tools", "s instructions", "tool results     10000", "Compacted."]);
    has(model.last_message(2), &["User: first", "Called s__big"]);
    assert_eq!(roles(&model.body(3)), "system user user");
    has(&model.body(3)["messages"][1], &["They talked."]);
}

#[test]
fn near_the_limit_a_chat_compacts_itself_and_keeps_each_result_with_its_call() {
    let world = World::with_config(
        json!({"mcpServers": {"s": {"command": "srv", "tool_filter": ["big"]}}, "permissions": {"mode": "autonomous"}}),
    );
    let big = || call("s__big", json!({"bytes": 7000}));
    let model = Model::start(&world, "openai", [big(), big(), big(), big(), Step::Say("The summary.")]);
    model.set_profile(&world, json!({"context_window": 8000}));

    world.run("-p go").ends(0, &["was summarised", "Done."]);
    assert_eq!(roles(&model.body(5)), "system user assistant tool");
    has(&model.body(5)["messages"][1], &["The summary."]);
}

#[test]
fn the_model_is_told_the_local_date() {
    // At any time, the date in one of these is not that of UTC.
    for (zone, hours_from_last_day) in [("AAA-14", 24 + 14), ("BBB12", 24 - 12)] {
        let today = || {
            let time = SystemTime::now() - Duration::from_hours(24) + Duration::from_hours(hours_from_last_day);
            format!("Today is {:.10}.", humantime::format_rfc3339(time).to_string())
        };
        let world = World::new().setting("TZ", zone);
        let model = Model::start(&world, "openai", [Step::Say("Hello.")]);
        let before = today();
        world.ok("-p hello");
        let request = model.body(0).to_string();
        assert!(request.contains(&before) || request.contains(&today()), "{zone}: {request}");
    }
}
