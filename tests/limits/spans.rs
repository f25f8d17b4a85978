//! What a span may hold, and how many may wait.

use crate::support::collector::Collector;
use crate::support::mcp::{Era, McpClient};
use crate::support::model::Model;
use crate::support::*;

/// Limit: A span's name or attribute
#[test]
fn a_name_and_an_attribute_are_cut() {
    let world = World::new().capped();
    let collector = Collector::start();
    collector.attach(&world, "");
    let cut = |text: &str, kept: usize| text[..kept].to_owned() + "…";

    let model = Model::start(&world, "openai", []);
    let [a, b, c, d] = [("a", 251), ("b", 252), ("c", 256), ("d", 257)].map(|(letter, length)| letter.repeat(length));
    for (name, in_span_name, in_attribute) in [
        (&a, a.clone(), a.clone()),
        (&b, cut(&b, 250), b.clone()),
        (&c, cut(&c, 250), c.clone()),
        (&d, cut(&d, 250), cut(&d, 255)),
    ] {
        model.set_profile(&world, json!({"model": name}));
        world.ok("-p go");
        assert_eq!(collector.span(&format!("chat {in_span_name}"))["attributes"]["gen_ai.request.model"], in_attribute);
    }

    let mut client = McpClient::start(&world, "", Era::Initialize);
    for (tool, kept) in [(&a[..200], a[..200].into()), (&b[..201], cut(&b, 199))] {
        client.request("tools/call", json!({"name": tool}));
        assert_eq!(collector.span(&format!("tools/call {kept}"))["attributes"]["gen_ai.tool.name"], kept);
    }
}

/// Limit: Spans that wait for a collector
#[test]
fn the_size_of_the_queue_has_a_limit() {
    let collector = Collector::start();
    for (size, message) in [(65_536, "Traces go to"), (65_537, "from 1 to 65536")] {
        let world = World::new().capped();
        collector.attach(&world, &format!("OTEL_BSP_MAX_QUEUE_SIZE={size}"));
        world.ok("call glob pattern=a");
        world.run("status").ends(0, &[message]);
    }
}
