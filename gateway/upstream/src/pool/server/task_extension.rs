//! Following a task of the extension, whose questions and result all come from polling.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use clotho_shared::json::{Json, Object};
use clotho_shared::rpc::tasks::TaskStatus;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::sleep;

use super::Server;
use super::requests::answer_input;
use super::task::{Task, TaskState};
use crate::error::UpstreamError;
use crate::pool::Request;
use crate::pool::connection::Connection;

const MAX_QUESTIONS: usize = 1024;
const MAX_OPEN_QUESTIONS: usize = 16;

impl<'a> Task<'a> {
    /// Returns the result of the call that `created` answered.
    pub(super) async fn follow_extension(
        server: &'a Arc<Server>,
        connection: &Arc<Connection>,
        request: &Request<'a>,
        created: &Json,
    ) -> Result<Json, UpstreamError> {
        let task = Self::begin(server, connection, request, &TaskState::read(created))?;
        Self::within_lifetime(task.poll_to_end()).await
    }

    async fn poll_to_end(&self) -> Result<Json, UpstreamError> {
        // Only hashes of the keys are kept, since a key may be as large as a message.
        let hasher = RandomState::new();
        let mut asked = HashSet::new();
        let mut answers = FuturesUnordered::new();
        loop {
            let state = self.poll().await?;
            if state.has_ended() {
                return outcome(&state);
            }

            // Each poll repeats the questions that are open.
            for (key, question) in state.members.get("inputRequests").unwrap_or(&Json::NULL).members() {
                if answers.len() < MAX_OPEN_QUESTIONS && asked.insert(hasher.hash_one(&key)) {
                    answers.push(self.answer(key.into_owned(), question));
                }
            }
            if asked.len() > MAX_QUESTIONS {
                return Err(UpstreamError::Protocol(format!("its task asked more than {MAX_QUESTIONS} questions")));
            }

            // An answer is likely to change the task, so the next poll does not wait.
            tokio::select! {
                Some(answered) = answers.next() => answered?,
                () = sleep(state.poll_interval) => {}
            }
        }
    }

    async fn answer(&self, key: String, question: Json) -> Result<(), UpstreamError> {
        let answer = answer_input(&self.connection(), &question, self.caller).await?;
        let mut update = self.request("tasks/update");
        update.params.set("inputResponses", Object::from_iter([(key, answer)]).to_json());

        match self.send(&update).await {
            // The task may have ended meanwhile, and then its own outcome counts.
            Err(UpstreamError::Rpc(_)) if self.poll().await?.has_ended() => Ok(()),
            sent => sent.map(drop),
        }
    }
}

fn outcome(state: &TaskState) -> Result<Json, UpstreamError> {
    let member = |key| state.members.get(key).filter(|value| **value != Json::NULL);
    match (state.status, member("result"), member("error").and_then(|error| error.read().ok())) {
        (TaskStatus::Completed, Some(result), _) => Ok(result.clone()),
        (TaskStatus::Completed, None, _) => Err(UpstreamError::Protocol("its task completed with no `result`".into())),
        (TaskStatus::Failed, _, Some(error)) => Err(UpstreamError::Rpc(error)),
        // This is how 2025-11-25 reports a tool's own failure.
        (TaskStatus::Failed, Some(result), None) if result.get("isError").is_some() => Ok(result.clone()),
        _ => Err(state.error()),
    }
}
