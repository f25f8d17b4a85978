//! `--thinking`, as a real model server takes it or refuses it.

use crate::editors::{new_session, prompt};
use crate::interop::*;
use crate::support::rpc::Rpc;

/// The model was not trained to think. Ollama takes what follows an open `<think>` for thinking all the same.
const TEMPLATE: &str = "{{- range .Messages }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}<|im_start|>assistant
{{ if .Think }}<think>{{ end }}";

fn updates_of_a_turn(world: &World, flags: &str) -> String {
    let mut editor = Rpc::start(world.command(&format!("acp --deny * {flags}")));
    editor.request("initialize", json!({"protocolVersion": 1}));
    let session = new_session(&mut editor, world);
    let reply = editor.request("session/prompt", prompt(&session, "hi"));
    assert!(reply["stopReason"].is_string(), "{reply}");
    json!(editor.unread).to_string()
}

#[test]
#[ignore = "interop"]
fn ollama_thinks_only_when_asked_over_each_of_its_apis_and_a_plain_model_still_answers() {
    let world = world(json!({}));
    let ollama = installed("ollama/bin/ollama");
    let (server, port) = serve(&world, &format!("env OLLAMA_HOST=127.0.0.1:PORT OLLAMA_NO_CLOUD=1 {ollama} serve"));
    let url = format!("http://127.0.0.1:{port}");

    let plain = format!("FROM {}\nPARAMETER top_k 1\nPARAMETER num_thread 1", installed("smol.gguf"));
    for (name, file) in [("thinker", format!("{plain}\nTEMPLATE \"\"\"{TEMPLATE}\"\"\"")), ("plain", plain)] {
        world.write("work/Modelfile", file);
        run(&world, &format!("env OLLAMA_HOST={url} {ollama} create {name}")).ok();
    }

    for (provider, path) in [("ollama", ""), ("openai", ""), ("openai", "/v1/responses"), ("anthropic", "")] {
        let profile = json!({
            "provider": provider,
            "model": "thinker",
            "base_url": format!("{url}{path}"),
            "context_window": 4096,
            "max_output_tokens": 6,
        });
        world.write("home/profiles.json", json!({"profiles": {"local": profile}}));

        has(updates_of_a_turn(&world, "--thinking high"), &["agent_thought_chunk"]);
        lacks(updates_of_a_turn(&world, "--thinking off"), &["agent_thought_chunk", "refused"]);
        // At Anthropic's API, Ollama ignores what a model cannot do.
        let is_refused = updates_of_a_turn(&world, "--thinking high --model plain").contains("refused `thinking`");
        assert_eq!(is_refused, provider != "anthropic", "{provider}{path}");
    }

    // If it were killed, the process that runs the model would stay.
    server.interrupt();
    server.finish();
}
