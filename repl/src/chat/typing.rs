//! Keeps the screen in step with what is typed during a turn.

use super::Screen;
use crate::terminal::{Input, Typing};

pub(crate) fn handle(typed: Typing, input: &mut Input, screen: &mut Screen) {
    if let Typing::Suspend = typed {
        screen.start_line();
        input.suspend();
    }
    show(input, screen);
}

pub(crate) fn show(input: &Input, screen: &mut Screen) {
    if input.is_listening() {
        screen.set_typed(&input.typeahead.summary());
    }
}

/// Holds a question back while the user is typing something else.
pub(crate) async fn wait_for_pause(input: &mut Input, screen: &mut Screen) {
    while let Some(wait) = input.time_until_pause() {
        tokio::select! {
            () = tokio::time::sleep(wait) => {}
            typed = input.read_ahead() => handle(typed, input, screen),
            () = screen.tick() => {}
        }
    }
}
