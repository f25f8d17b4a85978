//! The locks on the files of chats and runs.

use std::fs::File;

use crate::support::model::Model;
use crate::workflows::world;

/// Limit: A writer's wait for another program's shared lock on a chat or a run
#[test]
fn a_writer_gives_up_on_a_shared_lock_that_stays() {
    let world = world("steps: [{id: a, tool: read, arguments: {path: late}}]").capped();
    let _model = Model::start(&world, "openai", []);
    world.ok("-p one");
    world.run("flow w.yaml").ends(1, &["late"]);
    world.write("work/late", "");

    let id_in = |kind: &str| world.json(&format!("{kind} --json"))[0]["id"].as_str().unwrap().to_owned();
    let writers = ["-c -p two".into(), format!("flow --resume {}", id_in("runs"))];
    let readers = ["chats", "runs"].map(|kind| {
        let file = File::open(world.path(&format!("home/{kind}/{}.jsonl", id_in(kind)))).unwrap();
        file.lock_shared().unwrap();
        file
    });

    let waiting = writers.each_ref().map(|line| {
        let mut writer = world.spawn(line);
        drop(writer.child.stdin.take());
        writer
    });
    for writer in waiting {
        writer.finish().ends(1, &["within 5 s, since another program holds a lock"]);
    }

    for (reader, line) in readers.iter().zip(&writers) {
        reader.unlock().unwrap();
        world.ok(line);
    }
}
