//! What a user has allowed during one chat or run.

use clotho_gateway_base::caller::{Approval, Offer};
use clotho_gateway_core::ToolId;
use clotho_shared::{CallPattern, digest};

#[derive(Default)]
pub(super) struct Allowances(Vec<Allowance>);

struct Allowance {
    /// A name in a rule can pass to another tool, and this cannot.
    tool: ToolId,
    covers: Covers,
    lifetime: Lifetime,
}

#[derive(PartialEq)]
enum Covers {
    Rules(Vec<CallPattern>),
    /// With the digest of its arguments.
    Call(String),
    Server,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lifetime {
    Conversation,
    /// From the next turn on the config decides, so that a rule can be taken back there.
    Turn,
}

impl Allowances {
    pub(super) fn add(&mut self, approval: &Approval, lifetime: Lifetime) {
        self.0.push(Allowance { tool: ToolId::of(approval.tool), covers: Covers::of(approval), lifetime });
    }

    pub(super) fn begin_turn(&mut self) {
        self.0.retain(|allowance| allowance.lifetime == Lifetime::Conversation);
    }

    pub(super) fn cover(&self, approval: &Approval) -> bool {
        let tool = ToolId::of(approval.tool);
        let same = Covers::of(approval);

        let mut rules = Vec::new();
        for allowance in self.0.iter().filter(|allowance| allowance.tool == tool) {
            match &allowance.covers {
                Covers::Rules(more) => rules.extend_from_slice(more),
                covers if *covers == same => return true,
                Covers::Call(_) | Covers::Server => {}
            }
        }
        !rules.is_empty() && (approval.is_answered_by)(&rules)
    }
}

impl Covers {
    fn of(approval: &Approval) -> Self {
        match &approval.offer {
            Offer::Rules { rules, .. } => Self::Rules(rules.clone()),
            Offer::ThisCall => Self::Call(digest(approval.arguments.as_bytes())),
            Offer::Server => Self::Server,
        }
    }
}
