//! A bundle's manifest, and its agent with the default settings.

use crate::bundle_agent::{agent_project, serve, system_prompt, with_model};
use crate::bundles::manifest;
use crate::support::model::{Step, call};
use crate::support::*;

/// Limit: A bundle's manifest
#[test]
fn a_manifest_has_a_limit_on_its_servers() {
    let world = World::new().capped();
    for (count, code, message) in [(1000, 0, "is valid"), (1001, 2, "limit of 1000 servers")] {
        let others = (1..count).map(|number| format!("      - {{name: s{number}, command: srv, tool_filter: [a]}}\n"));
        world.write("work/manifest.yaml", manifest("name: first, command: srv", &others.collect::<String>()));
        world.run("bundle validate").ends(code, &[message]);
    }
}

/// Limit: A bundle's agent
#[test]
fn an_agent_has_32_turns_in_flight() {
    let (world, _model) = with_model(agent_project("").capped(), vec![Step::Stall("Hm"); 32]);
    let (_replica, agent) = serve(&world, "");

    let mut turns: Vec<_> =
        (0..32).map(|number| agent.begin(&format!("GET /sessions/{number}/stream?message=Hi"), "")).collect();
    for turn in &mut turns {
        turn.until("Hm");
    }

    let (status, reply) = agent.invoke("Hi");
    assert_eq!(status, 503);
    has(reply, &["32", "CLOTHO_AGENT_MAX_TURNS"]);
}

/// Limit: A bundle's agent
#[test]
fn an_agents_turn_has_25_steps() {
    let calls = |count| vec![call("ledger__sleep", json!({})); count];
    let (world, _model) =
        with_model(agent_project("").capped(), [calls(24), vec![Step::Say("Just so.")], calls(25)].concat());
    let (_replica, agent) = serve(&world, "");
    assert_eq!(agent.invoke("Hi").1["text"], "Just so.");

    let (status, reply) = agent.invoke("Hi");
    assert_eq!(status, 422);
    has(reply, &["limit of steps, 25"]);
}

/// Limit: A bundle's agent
#[test]
fn an_agent_keeps_500_sessions() {
    let (world, _model) = with_model(agent_project("").capped(), []);
    let (_replica, agent) = serve(&world, "");
    for number in 0..500 {
        assert_eq!(agent.open_session(&number.to_string()), 201);
    }
    assert_eq!(agent.say("0", "Hi").0, 200);

    assert_eq!(agent.open_session("500"), 201);
    assert_eq!(["0", "1", "2"].map(|id| agent.say(id, "Hi").0), [200, 404, 200]);
}

/// Limit: That agent's system prompt
#[test]
fn an_agents_system_prompt_has_a_limit() {
    let (world, model) = with_model(agent_project("").capped(), []);
    let persona = "x".repeat(128 << 10);
    world.write("work/identity/instructions.md", "");
    let invoke_with = |persona: &str| {
        world.write("work/identity/persona.md", persona);
        let (_replica, agent) = serve(&world, "");
        agent.invoke("Hi")
    };

    assert_eq!(invoke_with(&persona).0, 200);
    assert!(system_prompt(&model, 0).starts_with(&persona));

    let (status, reply) = invoke_with(&(persona + "x"));
    assert_eq!(status, 503);
    has(reply, &["limit of 128 KiB"]);
}
