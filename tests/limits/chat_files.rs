//! Listing and searching saved chats.

use crate::support::*;

/// Limit: A chat of Python Clotho's
#[test]
fn a_chat_of_python_clothos_past_256_mib_is_listed_as_unreadable() {
    let world = World::new().capped();
    for (id, size) in [("largest", 256 << 20), ("past", (256 << 20) + 1)] {
        let path = format!("home/projects/{id}.jsonl");
        world.write(&path, format!("{}\n", json!({"role": "user", "content": "hello"})));
        std::fs::File::options().write(true).open(world.path(&path)).unwrap().set_len(size).unwrap();
    }

    let chats = world.json("chats --json");
    let chat = |id: &str| chats.as_array().unwrap().iter().find(|chat| chat["id"] == id).unwrap();

    assert_eq!([&chat("largest")["title"], &chat("largest")["error"]], [&json!("hello"), &Value::Null]);
    has(&chat("past")["error"], &["limit of 256 MiB"]);
    world.run("chats show past").ends(1, &["limit of 256 MiB"]);
}

/// Limit: The text of `chats search`
#[test]
fn a_search_of_chats_is_for_at_most_1000_bytes() {
    let world = World::new().capped();
    let longest = "é".repeat(500);
    world.write("home/projects/a.jsonl", json!({"role": "user", "content": longest}));

    assert_eq!(world.json(&format!("chats search {longest} --json"))[0]["id"], "a");
    world.run(&format!("chats search {longest}x")).ends(2, &["at most 1000 bytes"]);
}
