//! The files that a message names.

use crate::support::model::Model;
use crate::support::*;

/// Sends a message, and returns the warnings and what the model got.
fn send(world: &World, typed: &str) -> (String, String) {
    let model = Model::start(world, "openai", []);
    let outcome = world.run_with("-p", |command| command.arg(typed));
    outcome.ok();
    (outcome.stderr, model.body(0)["messages"][1].to_string())
}

/// Limit: A message's attachments
#[test]
fn files_and_images_past_the_limits_are_left_out_and_the_message_is_sent() {
    let world = World::new().capped();
    let mention = |count: usize, extension: &str, contents: &[u8]| {
        let names: Vec<_> = (0..count).map(|number| format!("{number}.{extension}")).collect();
        for name in &names {
            std::fs::write(world.path("work").join(name), contents).unwrap();
        }
        format!("@{}", names.join(" @"))
    };
    let texts = |count| mention(count, "txt", b"planted");
    let images = |count| mention(count, "png", b"\x89PNG\r\n\x1a\n");
    let as_word = |number: usize| "@property ".repeat(number - 1) + &texts(1);

    for (typed, needle, attached, warning) in [
        (texts(20), "planted", 20, ""),
        (texts(21), "planted", 20, "only its first 20 files"),
        (images(8), "data:image/png", 8, ""),
        (images(9), "data:image/png", 8, "only its first 8 images"),
        (as_word(1000), "planted", 1, ""),
        (as_word(1001), "planted", 0, "only in its first 1000 words with @"),
    ] {
        let (warnings, message) = send(&world, &typed);
        assert_eq!(
            (message.matches(needle).count(), warnings.is_empty()),
            (attached, warning.is_empty()),
            "{warnings}"
        );
        has(warnings, &[warning]);
    }
}

/// Limit: One attached file
#[test]
fn a_file_is_cut_past_its_limit_of_lines_or_bytes() {
    let world = World::new().capped();
    let of_lines = |count: usize| "line\n".repeat(count - 1) + "end!";
    let of_bytes = |count: usize| "x".repeat(count - "1\tend!".len()) + "end!";

    for (at_limit, past_limit, warning) in [
        (of_lines(2000), of_lines(2001), "a.txt was cut to 2000 lines"),
        (of_bytes(50_000), of_bytes(50_001), "a.txt was cut to 50 kB"),
    ] {
        world.write("work/a.txt", at_limit);
        let (warnings, message) = send(&world, "@a.txt");
        assert_eq!((warnings.as_str(), message.contains("end!")), ("", true));

        world.write("work/a.txt", past_limit);
        let (warnings, message) = send(&world, "@a.txt");
        has(warnings, &[warning]);
        lacks(message, &["end!"]);
    }
}
