//! Operations on the bearer tokens of the HTTP endpoint.

use anyhow::Result;
use clotho_shared::access::{AccessTokens, CreatedToken, ListedToken, TokenLimits, lifetime};
use clotho_shared::blocking::run_blocking;
use clotho_shared::wire::{CreateToken, Done, RevokeToken, TokenList, TokenRow};
use clotho_shared::{UsageError, toolsets};

use super::Operations;

impl Operations {
    /// It works while the config is broken, so that a token can always be revoked.
    pub async fn list_tokens(&self) -> Result<TokenList> {
        self.gateway.refresh(false).await;
        let home = self.home()?;
        let tokens = run_blocking(|| AccessTokens::read(&home))?.listed();

        let toolsets: Vec<_> = self.gateway.own.load().config.settings.toolsets.keys().cloned().collect();
        let row = |token: ListedToken| {
            let lacks_toolset = token.toolset.as_ref().is_some_and(|name| !toolsets.contains(name));
            TokenRow { token, lacks_toolset }
        };
        Ok(TokenList { tokens: tokens.into_iter().rev().map(row).collect(), toolsets })
    }

    pub async fn create_token(&self, CreateToken { toolset, read_only, expires }: CreateToken) -> Result<CreatedToken> {
        let lifetime = expires.as_deref().map(lifetime).transpose();
        let lifetime = lifetime.map_err(|cause| UsageError(format!("the expiry is not valid: {cause}")))?;

        let home = self.home()?;
        let created = run_blocking(|| {
            if let Some(name) = &toolset {
                toolsets::check_exists(name, &[home.config()], "clotho ")?;
            }
            AccessTokens::create(&home, TokenLimits { toolset, read_only, lifetime, toolflow: None })
        })?;
        self.gateway.refresh(true).await;
        Ok(created)
    }

    pub async fn revoke_token(&self, request: RevokeToken) -> Result<Done> {
        let home = self.home()?;
        run_blocking(|| AccessTokens::revoke(&home, &request.id))?;
        self.gateway.refresh(true).await;
        Ok(Done {})
    }
}
