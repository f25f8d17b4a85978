//! A real model, behind real model servers.

use regex::Regex;

use crate::interop::*;
use crate::support::terminal::Terminal;

/// A model this small loses its way among more than a few tools.
const WITHOUT_BUILT_INS: &str = "--deny {bash,edit,get,glob,grep,read,write,run_code,toolflow}";
/// The hosted providers' APIs, which both servers offer too.
const HOSTED_APIS: [(&str, &str); 3] = [("openai", ""), ("openai", "/v1/responses"), ("anthropic", "")];

fn world_with_echo() -> World {
    let everything =
        json!({"command": "mcp-server-everything", "args": ["stdio"], "tool_prefix": "", "tool_filter": ["echo"]});
    world(json!({"mcpServers": {"everything": everything}}))
}

fn use_profile(world: &World, provider: &str, url: &str) {
    let profile = json!({"provider": provider, "model": "smol", "base_url": url, "context_window": 6000, "max_output_tokens": 100});
    world.write("home/profiles.json", json!({"profiles": {"local": profile}}));
}

fn assert_tool_loop(world: &World) {
    let line = format!("-p 'Use echo with message hello.' --allow echo {WITHOUT_BUILT_INS} --verbose");
    let turn = world.spawn(&line).finish_within(300);
    turn.ends(0, &["✓ echo message=hello", "The result is: "]);
    // The model words the answer, and only the tool's result has this prefix.
    has(turn.stdout.to_lowercase(), &["echo: hello"]);
    assert_eq!(turn.stderr.matches("✓ echo").count(), 1);
}

#[test]
#[ignore = "interop"]
fn ollama_runs_a_tool_loop_over_each_of_its_apis_and_takes_the_profiles_window() {
    let world = world_with_echo();
    let ollama = installed("ollama/bin/ollama");
    let (server, port) = serve(&world, &format!("env OLLAMA_HOST=127.0.0.1:PORT OLLAMA_NO_CLOUD=1 {ollama} serve"));
    let url = format!("http://127.0.0.1:{port}");

    use_profile(&world, "ollama", &url);
    world.run("-p hello").ends(1, &["run `ollama pull smol`"]);

    let template = std::fs::read_to_string(beside("smollm-tools.gotmpl")).unwrap();
    // Its OpenAI API overrides a temperature of 0, but not this.
    let parameters = "PARAMETER top_k 1\nPARAMETER num_thread 1";
    world.write(
        "work/Modelfile",
        format!("FROM {}\n{parameters}\nTEMPLATE \"\"\"{template}\"\"\"", installed("smol.gguf")),
    );
    let mut create = outside(&world, &format!("env OLLAMA_HOST={url} {ollama} create smol"));
    Running::of(&mut create).finish_within(300).ok();

    assert_tool_loop(&world);
    has(web::get(&format!("{url}/api/ps")).2, &[r#""context_length":6000"#]);

    for (provider, path) in HOSTED_APIS {
        use_profile(&world, provider, &format!("{url}{path}"));
        assert_tool_loop(&world);
    }

    // The model takes 8,192 tokens, whatever the profile says.
    let profile = json!({"provider": "ollama", "model": "smol", "base_url": url});
    world.write("home/profiles.json", json!({"profiles": {"local": profile}}));
    world.pipe(&"word ".repeat(9000), "-p read").ends(1, &["too long for ollama/smol", "context_window"]);

    // If it were killed, the process that runs the model would stay.
    server.interrupt();
    server.finish();
}

/// Returns the server with its address, once it has loaded the model.
fn llama_cpp(world: &World) -> (Running, String) {
    let flags = format!(
        "-m {} --chat-template-file {} -c 8192 -np 1 -t 1 --temp 0 --metrics",
        installed("smol.gguf"),
        beside("smollm-tools.jinja")
    );
    let (llama, port) = serve(world, &format!("llama-server {flags} --port PORT"));

    let url = format!("http://127.0.0.1:{port}");
    eventually(|| web::get(&format!("{url}/health")).0, |status| *status == 200);
    (llama, url)
}

/// llama.cpp's own totals so far: the prompt tokens that were not in its cache, and the tokens that it generated.
fn counters(url: &str) -> [u64; 2] {
    let metrics = web::get(&format!("{url}/metrics")).2;
    ["llamacpp:prompt_tokens_total ", "llamacpp:tokens_predicted_total "]
        .map(|name| metrics.lines().find_map(|line| line.strip_prefix(name)).unwrap().parse().unwrap())
}

#[test]
#[ignore = "interop"]
fn the_repl_shows_the_usage_that_llama_cpp_counted_for_a_turn_with_a_call() {
    let world = world_with_echo();
    let (_llama, url) = llama_cpp(&world);
    let usage_line = Regex::new(r"([\d,]+) in \(([\d,]+) cached\), (\d+) out").unwrap();
    let cached_field = Regex::new(r#""(?:cached_tokens|cache_read_input_tokens)":(\d+)"#).unwrap();

    for (index, (provider, path)) in HOSTED_APIS.into_iter().enumerate() {
        // Its counters leave out cached tokens, so its replies are recorded too.
        let target = url.trim_start_matches("http://");
        let (_relay, port) =
            serve(&world, &format!("socat -R @/replies-{index} TCP-LISTEN:PORT,bind=127.0.0.1,fork TCP:{target}"));
        use_profile(&world, provider, &format!("http://127.0.0.1:{port}{path}"));
        let before = counters(&url);
        let mut terminal = Terminal::start(&world, &format!("--allow echo {WITHOUT_BUILT_INS}"));
        terminal.await_prompt();
        terminal.press("Use echo with message hello.\r");

        let screen = eventually_within(300, || terminal.text(), |screen| screen.contains("% full"));
        has(&screen, &["✓ echo", "The result is: "]);
        let shown = usage_line.captures(&screen).unwrap_or_else(|| panic!("{screen}")).extract().1;
        let shown: [u64; 3] = shown.map(|number: &str| number.replace(',', "").parse().unwrap());

        let after = counters(&url);
        let replies = world.read(&format!("replies-{index}"));
        let cached: u64 = cached_field.captures_iter(&replies).map(|field| field[1].parse::<u64>().unwrap()).sum();
        let input = after[0] - before[0] + cached;
        let output = after[1] - before[1];
        assert_eq!(shown, [input, cached, output], "{provider}{path}: {screen}");
        assert_eq!(world.json("chats --json")[0]["usage"], json!({"input": input, "output": output, "cached": cached}));
    }
}

#[test]
#[ignore = "interop"]
fn llama_cpp_runs_a_tool_loop_over_each_of_its_apis_and_in_a_workflow() {
    let world = world_with_echo();
    let (_llama, url) = llama_cpp(&world);
    for (provider, path) in HOSTED_APIS {
        use_profile(&world, provider, &format!("{url}{path}"));
        assert_tool_loop(&world);
    }

    world.write(
        "work/w.yaml",
        "name: w
agents: {echoer: {description: Uses tools., tools: [everything]}}
steps:
- {id: ask, agent: echoer, instructions: Use echo with message hello.}
- {id: again, tool: echo, arguments: {message: '{{ steps.ask.content }}'}, dependsOn: [ask]}",
    );
    world.spawn("flow w.yaml --allow everything").finish_within(300).ends(0, &["Echo: The result is: ", "hello"]);

    let step = &crate::workflows::last_run(&world)["steps"][0];
    assert_eq!(step["called"], json!(["echo"]));
    assert!(step["tokens"]["total"].as_u64() > Some(0));
}
