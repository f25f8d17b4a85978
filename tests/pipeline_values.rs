//! What goes into a pipeline and comes out of it: stdin, `key=value` arguments, and images.

use crate::pipelines::{pipe, value};
use crate::support::mcp::{Era, McpClient};
use crate::support::*;

fn world() -> World {
    let properties = json!({
        "text": {"type": "string"}, "count": {"type": "integer"}, "tags": {"type": "array", "items": {"type": "string"}},
        "any": {},
    });
    let tools = json!([
        {"name": "echo", "inputSchema": {"type": "object", "properties": properties, "required": ["text"]}},
        {"name": "get", "inputSchema": {"type": "object"}},
        {"name": "raw", "inputSchema": {"type": "object"}},
    ]);
    let world = World::with_servers(json!({"s": fixture(json!({"TOOLS": "@/tools.json"}))}));
    world.write("tools.json", tools);
    world
}

#[test]
fn stdin_is_the_first_value() {
    let world = world();
    for (stdin, script, expected) in [
        ("\u{feff}{\"a\": [1, 2]}\r\n", "jq .a.1", "2"),
        ("{\"a\": 1}\n", "json |> jq .a", "1"),
        ("{\"a\": 1}\n", "jq '{a} | .a'", "1"),
        ("[5]", "jq '[1, .[0], length] | add'", "7"),
        ("two words\n", "s.echo text=$ |> jq '.text + \"!\"'", "two words!"),
        ("{\"text\": \"hi\"}", "s.echo |> jq .text", "hi"),
        ("[\"a\", \"b\"]", "each s.echo {\"text\": $} |> jq length", "2"),
        ("12345678901234567890123", "echo", "12345678901234567890123"),
        ("", "echo", "null"),
    ] {
        assert_eq!(world.pipe(stdin, &format!("pipe {}", shlex::try_quote(script).unwrap())).ok(), expected);
    }

    world.pipe("\u{feff}{ \"kept\":1 }\n", "pipe 'write copy.json'").ok();
    assert_eq!(world.read("work/copy.json"), "\u{feff}{ \"kept\":1 }\n");
    assert_eq!(world.journal("tools/call").len(), 4);
}

#[test]
fn stdin_that_is_not_text_is_refused_rather_than_damaged() {
    let world = World::new();
    let script = format!(r"printf '\211PNG' | {} pipe 'write copy.png'", executable());

    Running::of(world.program("sh").args(["-c", &script])).finish().ends(1, &["stdin is not UTF-8 text"]);

    assert!(!world.path("work/copy.png").exists());
}

#[test]
fn a_first_step_that_needs_no_value_leaves_stdin_unread() {
    let world = world();
    world.write("lines", "one\ntwo\n");
    let clotho = executable();
    let script = format!("while read line; do {clotho} pipe \"echo $line\"; {clotho} pipe s.get; done < ../lines");

    let outcome = Running::of(world.program("sh").args(["-c", &script])).finish();

    assert_eq!(outcome.ok(), "one\nnull\ntwo\nnull");
    assert_eq!(outcome.stderr.matches("stdin was not read").count(), 1);
    world.spawn("pipe 's.echo text=open'").await_output("open");
    world.spawn(r#"pipe "jq '{n: [range(1.5; 4)]} | .n | add'""#).await_output("7.5");
}

#[test]
fn a_tool_takes_the_words_that_call_takes() {
    let world = world();
    for (words, expected) in [
        ("text=007 count=7", json!({"text": "007", "count": 7})),
        ("text='a |> it\\'s' tags=x", json!({"text": "a |> it's", "tags": ["x"]})),
        (r#"text="a\nb" tags=["x", "y z"]"#, json!({"text": "a\nb", "tags": ["x", "y z"]})),
        ("text= any=a=b", json!({"text": "", "any": "a=b"})),
        (r#"text=$name any={"n": $n} count=$n"#, json!({"text": "5", "any": {"n": 5}, "count": 5})),
    ] {
        assert_eq!(value(&world, &format!(r#"echo {{"name": "5", "n": 5}} |> s.echo {words}"#)), expected);
    }
    assert_eq!(value(&world, "echo a='b c'"), "a='b c'");
}

#[test]
fn a_wrong_word_is_located_before_any_step_runs() {
    let world = world();
    for (words, expected) in [
        ("txet=a", "column 17: the tool takes no `txet`"),
        ("txet=$a", "column 17: the tool takes no `txet`"),
        ("count=many", "column 17: `count` must be of type integer"),
        ("text=a text=b", "column 24: `text` is given twice"),
        ("text=two words", "column 26: expected key=value"),
        ("text='open", "column 22: this string is not closed"),
    ] {
        has(&pipe(&world, &format!("s.get |> s.echo {words}"))["error"], &[expected]);
    }
    assert_eq!(world.journal("tools/call").len(), 0);
}

fn image(data: &str) -> Value {
    json!({"type": "image", "data": data, "mimeType": "image/png"})
}

fn captioned(data: &str) -> Value {
    json!({"result": json!({"content": [{"type": "text", "text": "a chart"}, image(data)]}).to_string()})
}

#[test]
fn the_last_steps_images_come_back_beside_its_value() {
    let world = world();
    let script = format!("s.raw {}", captioned("AAAA"));

    let result = pipe(&world, &script);
    assert_eq!([&result["value"], &result["attachments"]], [&json!("a chart"), &json!([image("AAAA")])]);
    let shown = world.pipe(&script, "pipe -");
    assert_eq!([&*shown.stdout, &*shown.stderr], ["a chart\n", "[image image/png; --json prints it]\n"]);

    let each = pipe(&world, &format!("echo {} |> each s.raw", json!([captioned("AAAA"), captioned("BBBB")])));
    assert_eq!(each["attachments"], json!([image("AAAA"), image("BBBB")]));
    world.pipe(&format!("{script} |> echo"), "pipe -").ends(0, &["step 1 left out 1 attachment"]);

    let alone = pipe(&world, &format!("s.raw {}", json!({"result": json!({"content": [image("AAAA")]}).to_string()})));
    assert_eq!([&alone["value"], &alone["attachments"]], [&json!([image("AAAA")]), &Value::Null]);
}

#[test]
fn a_model_gets_the_image_as_an_image() {
    let world = world();
    let mut client = McpClient::start(&world, "--expose pipeline", Era::Initialize);
    let arguments = json!({"flow": format!("s.raw {}", captioned("AAAA"))});

    let reply = client.request("tools/call", json!({"name": "toolflow", "arguments": arguments}));

    assert_eq!(reply["content"][1], image("AAAA"));
    assert_eq!(reply["structuredContent"]["value"], "a chart");
}
