//! clotho as a library: `cargo run --example embed -- examples/quickstart.json examples/workflows/embedded.yaml`

use std::time::Duration;

use clotho_gateway::{Config, Gateway};
use serde_json::{Value, json};

const USAGE: &str = "usage: embed CONFIG WORKFLOW";

async fn count_lines(arguments: Value) -> Result<Value, String> {
    let text = arguments["text"].as_str().ok_or("`text` is missing")?;
    Ok(json!({"lines": text.lines().count()}))
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let config = args.next().ok_or(USAGE)?;
    let workflow = args.next().ok_or(USAGE)?;
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]});
    let gateway = Gateway::builder(Config::load(config)?)
        .client_name("embed-example")
        .timeout(Duration::from_secs(5))
        .stderr(|server, line| eprintln!("[{server}] {line}"))
        .tool("count_lines", "Counts the lines of a text.", schema, count_lines)
        .allow("files")
        .connect()
        .await?;

    println!("connected to {:?}, with {} tools", gateway.servers(), gateway.tools().len());
    for failure in gateway.failures() {
        println!("without {}: {}", failure.server, failure.reason);
    }

    println!("{}", gateway.call("count_lines", json!({"text": "one\ntwo"})).await?);

    let run = gateway.run_workflow_with_inputs(workflow, [("folder".into(), json!("."))]).await?;
    gateway.close().await;
    for (step, error) in &run.step_errors {
        eprintln!("{step}: {error}");
    }

    println!("{}", run.answer);
    match run.error {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}
