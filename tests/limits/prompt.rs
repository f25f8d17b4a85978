//! The REPL's prompt: `!command`, and Tab.

use crate::support::model::{Model, Step};
use crate::support::terminal::Terminal;
use crate::support::*;
use crate::typing::await_end;

fn start() -> (World, Model) {
    let world = World::new().capped();
    let model = Model::start(&world, "openai", [Step::Say("One."), Step::Say("Two.")]);
    (world, model)
}

/// Limit: `!command` output for the model
#[test]
fn the_model_gets_the_start_and_the_end_of_long_output() {
    let (world, model) = start();
    let output: String = (0..512).map(|number| format!("{number:-<63}\n")).collect();
    assert_eq!(output.len(), 32 << 10);
    world.write("work/whole", &output);
    world.write("work/cut", format!("{output}!"));
    let mut repl = Terminal::repl(&world);

    repl.enter("!cat whole", "511--");
    repl.enter("so?", "One.");
    has(model.last_message(0), &[&output]);

    repl.enter("!cat cut", "-\n!");
    repl.enter("so?", "Two.");
    has(model.last_message(1), &["\n0--", "bytes are left out here]", "\n511--"]);
    lacks(model.last_message(1), &["\n128--"]);
}

/// Limit: `!command` output for the model
#[test]
fn the_model_gets_the_last_ten_commands() {
    let (world, model) = start();
    let mut repl = Terminal::repl(&world);

    for (index, (numbers, answer)) in [(10..20, "One."), (20..31, "Two.")].into_iter().enumerate() {
        let is_past = numbers.len() > 10;
        for number in numbers.clone() {
            repl.enter(&format!("!echo out$(({number}))"), &format!("out{number}"));
        }
        let screen = repl.enter("so?", answer);

        let message = model.last_message(index);
        let sent: Vec<_> = numbers.clone().filter(|number| message.contains(&format!("out{number}"))).collect();
        assert_eq!(sent, Vec::from_iter(numbers.end - 10..numbers.end));
        assert_eq!(screen.contains("only the last 10 commands"), is_past);
    }
}

/// Limit: Paths that Tab offers
#[test]
fn tab_offers_a_thousand_paths_of_a_folder() {
    let world = World::new().capped();
    for numbers in [0..1000, 1000..1001] {
        for number in numbers {
            std::fs::write(world.path(&format!("work/f{number}")), "").unwrap();
        }
        let mut repl = Terminal::repl(&world);
        repl.press("@f\t\t");
        has(repl.await_text("possibilities"), &["all 1000 possibilities"]);
    }
}

/// Limit: Paths that Tab offers
#[test]
fn tab_offers_fifty_paths_from_a_search() {
    let world = World::new().capped();
    for numbers in [0..50, 50..51] {
        for number in numbers {
            world.write(&format!("work/{number}-needle.txt"), "");
        }
        let count_offered = || {
            let mut repl = Terminal::repl(&world);
            repl.press("@needle\t\t#");
            await_end(&mut repl, "#").matches("-needle.txt").count()
        };
        // On a busy machine, a search may run out of time first.
        assert_eq!(eventually(count_offered, |count| *count >= 50), 50);
    }
}
