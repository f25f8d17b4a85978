//! One page of calls. It is named by its first call, so it stays the same as later ones arrive.

use anyhow::Result;
use clotho_shared::wire::{CallPage, CallRecord, ListedCall, PageCalls};

use super::index::{Call, CallIndex};

pub(super) const PAGE_SIZE: usize = 50;

/// This blocks.
pub(crate) fn page(index: &CallIndex, request: &PageCalls) -> Result<CallPage> {
    let matching = index.matching(&request.filter, None);
    let newer = match &request.from {
        Some(id) => matching.len() - index.matching(&request.filter, Some(id.parse()?)).len(),
        None => 0,
    };

    let id_of = |call: &Call| call.row.id.to_string();
    let mut calls = Vec::new();
    for call in matching[newer..].iter().take(PAGE_SIZE) {
        if let Some(record) = call.record()? {
            let record = CallRecord { command: None, arguments: None, result: None, ..record };
            calls.push(ListedCall { id: id_of(call), client: call.source().client.clone(), record });
        }
    }

    Ok(CallPage {
        calls,
        total: matching.len(),
        newer,
        newer_page: (newer > PAGE_SIZE).then(|| id_of(&matching[newer - PAGE_SIZE])),
        older_page: matching.get(newer + PAGE_SIZE).map(id_of),
    })
}
