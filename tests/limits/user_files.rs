//! The files that a user writes: configs, `.env` and other clients' files.

use crate::support::*;

/// The text, and spaces up to this size.
fn padded(text: &str, bytes: usize) -> String {
    text.to_owned() + &" ".repeat(bytes - text.len())
}

/// Limit: A config, `.env` or other file that you write
#[test]
fn a_file_may_have_10_mib() {
    let servers = r#"{"mcpServers": {"s": {"command": "srv"}}}"#;
    for (file, text, command) in [
        ("home/config.json", servers, "reload"),
        ("home/.env", "A=1\n#", "reload"),
        ("work/a.json", servers, "mcp import a.json"),
    ] {
        let world = World::new().capped();
        world.ok("mcp");
        world.write(file, padded(text, (10 << 20) + 1));
        world.run(command).ends(2, &[file.rsplit('/').next().unwrap(), "limit of 10 MiB"]);

        world.write(file, padded(text, 10 << 20));
        world.ok(command);
    }
}

/// Limit: A config, `.env` or other file that you write
#[test]
fn a_json_file_may_have_500_000_keys_and_values() {
    let world = World::new().capped();
    // Five are around the list's items, and lists of one item take the most memory.
    let config =
        |count: usize| format!(r#"{{"a": 0, "b": [{}{}]}}"#, "[0],".repeat(249_997), "0,".repeat(count - 499_999));

    world.write("work/a.json", config(500_000));
    world.run("mcp --mcp-config a.json").ends(0, &["the unknown key `b`"]);
    for count in [500_001, 5_000_000] {
        world.write("work/a.json", config(count));
        world.run("mcp --mcp-config a.json").ends(2, &["a.json:1:", "limit of 500000 keys and values"]);
    }
}

/// Limit: What variables add to a `.env`
#[test]
fn variables_may_add_10_mib_to_a_dotenv() {
    let world = World::new().capped();
    let at_limit = format!("ONE=x\nMIB={}\nA=$MIB$MIB$MIB$MIB$MIB\nB=$A\n", "x".repeat(1 << 20));
    world.write("home/.env", &at_limit);
    world.ok("mcp");
    world.ok("reload");

    for (text, place) in [(at_limit + "C=$ONE\n", ".env:5:"), (format!("A=x\n{}", "A=$A$A\n".repeat(100)), ".env:24:")]
    {
        world.write("home/.env", text);
        world.run("reload").ends(2, &[place, "limit of 10 MiB"]);
    }
}

/// Limit: Numbers and booleans in quotes, in one entry or in a config's settings
#[test]
fn settings_may_have_64_values_in_quotes() {
    let toolsets =
        |count| -> Value { (0..count).map(|n| (format!("t{n:02}"), json!({"read_only": "true"}))).collect() };
    let world = World::with_config(json!({"toolsets": toolsets(64)})).capped();
    assert_eq!(world.run("mcp --json").stderr, "");
    world.ok("reload");

    world.configure(json!({"toolsets": toolsets(65)}));
    world.run("reload").ends(2, &["`toolsets.t64.read_only`: expected a boolean, not text"]);
}

/// Limit: Keys outside the entries that `mcp import` names, for one file
#[test]
fn an_import_names_50_keys_and_counts_the_rest() {
    for (count, ending) in [(50, "`k49`\n"), (51, "`k49`, and 1 more\n")] {
        let world = World::new().capped();
        let keys = (0..count).map(|number| (format!("k{number:02}"), json!(1))).collect();
        world.write("work/a.json", merged(json!({"mcpServers": {"s": {"command": "srv"}}}), keys));
        world.run("mcp import a.json").ends(0, &["`k00`, `k01`", ending]);
    }
}

/// Limit: A config that is a pipe, a device or a terminal
#[test]
fn a_config_is_read_only_if_it_is_a_regular_file() {
    let world = World::new().capped();
    world.write("work/file", json!({"mcpServers": {"s": {"command": "srv"}}}));
    Running::of(world.program("sh").args(["-c", "ln -s file link && mkfifo pipe"])).finish().ok();

    assert_eq!(world.ok("call s.echo --mcp-config link"), "{}");
    for (path, cause) in [("pipe", "it is a pipe, not a regular file"), ("/dev/zero", "it is a device")] {
        world.run(&format!("mcp --mcp-config {path}")).ends(2, &[cause]);
    }
}

/// Limit: A `token_file` or `private_key_file` that is a pipe; a `token_command`
#[test]
fn a_token_command_may_print_1_mib() {
    let server = sloppy::server(|_, _| None);
    let entry = |bytes: usize| {
        let command = format!("printf token; head -c {} /dev/zero | tr '\\0' ' '", bytes - "token".len());
        json!({"url": server.url("/mcp"), "auth": {"type": "token", "token_command": ["sh", "-c", command]}})
    };
    let world = World::with_servers(json!({"at": entry(1 << 20), "past": entry((1 << 20) + 1)})).capped();

    assert_eq!(world.ok("call at.raw"), "done");
    has(&world.await_state("past", "failed")["error"], &["limit of 1 MiB"]);
}
