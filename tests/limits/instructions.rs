//! A project's notes and servers' instructions, for a model and for an MCP client.

use crate::skills::system_prompt;
use crate::support::mcp::{Era, McpClient};
use crate::support::model::Model;
use crate::support::*;

/// Limit: `AGENTS.md`, `CLAUDE.md`, an import, a workspace file or a server's instructions, for a model
#[test]
fn each_text_for_a_model_is_cut_past_its_limit() {
    for excess in ["", "!"] {
        let texts = ["agents", "claude @more.md", "import", "workspace", "server"]
            .map(|start| format!("{:.<width$}", format!("{start} "), width = 32 << 10));
        let [agents, claude, import, workspace, server] = texts.each_ref().map(|text| format!("{text}{excess}"));
        let world = World::with_servers(json!({"s": fixture(json!({"INSTRUCTIONS": server}))})).capped();
        world.write("work/.git/HEAD", "");
        world.write("work/AGENTS.md", agents);
        world.write("work/app/CLAUDE.md", claude);
        world.write("work/app/more.md", import);
        world.write("home/workspace/USER.md", workspace);

        let model = Model::start(&world, "openai", []);
        let outcome = world.run_with("-p go", |command| command.current_dir(world.path("work/app")));
        outcome.ok();

        let prompt = system_prompt(&model, 0);
        assert_eq!(texts.map(|text| prompt.contains(&text)), [true; 5]);
        assert!(!prompt.contains(".!"));
        assert_eq!(outcome.stderr.matches("only the first 32 KiB").count(), 5 * excess.len(), "{}", outcome.stderr);
    }
}

/// Limit: `AGENTS.md`, `CLAUDE.md`, an import, a workspace file or a server's instructions, for a model
#[test]
fn imports_past_the_limit_are_not_read() {
    let world = World::new().capped();
    for (count, is_past) in [(20, false), (21, true)] {
        for number in 0..count {
            world.write(&format!("work/{number}.md"), "Imported.");
        }
        world.write("work/CLAUDE.md", (0..count).map(|number| format!("@{number}.md\n")).collect::<String>());

        let model = Model::start(&world, "openai", []);
        assert_eq!(world.run("-p go").stderr.contains("imports past the limit of 20"), is_past);
        assert_eq!(system_prompt(&model, 0).matches("Imported.").count(), 20);
    }
}

/// The instructions in a client's greeting, and those in the resource, when its one server gives this text.
fn given_to_a_client(text: &str) -> (String, String) {
    let offer = json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "instructions": text});
    let server =
        sloppy::server(move |method, request| (method == "initialize").then(|| sloppy::result(request, offer.clone())));
    let world = sloppy::world(&server).capped();
    world.ok("mcp --wait");

    let mut client = McpClient::start(&world, "", Era::Initialize);
    let resource = client.request("resources/read", json!({"uri": "clotho://instructions"}));
    let [greeting, resource] = [&client.greeting["instructions"], &resource["contents"][0]["text"]];
    (greeting.as_str().unwrap().into(), resource.as_str().unwrap().into())
}

/// Limit: All servers' instructions, for an MCP client
#[test]
fn a_clients_instructions_are_cut_and_so_is_the_resource_that_has_the_rest() {
    let heading = "These tools come from several MCP servers, through clotho.\n\n## s\n";
    let most = "é".repeat(4096 - heading.len());
    assert_eq!(given_to_a_client(&most).0, format!("{heading}{most}"));

    let (greeting, resource) = given_to_a_client(&format!("{most}!"));
    assert_eq!((greeting.chars().count(), resource), (4096, format!("{heading}{most}!")));
    has(greeting, &["clotho://instructions", "é […]"]);

    let most = "x".repeat(256 << 10);
    assert!(given_to_a_client(&most).1 == format!("{heading}{most}"));
    assert!(given_to_a_client(&format!("{most}!")).1 == format!("{heading}{most} […]"));
}
