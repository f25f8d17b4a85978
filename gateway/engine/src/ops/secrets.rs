//! Operations on stored secrets.

use std::collections::BTreeMap;

use anyhow::Result;
use clotho_gateway_core::Session;
use clotho_gateway_upstream::auth::Secrets;
use clotho_shared::blocking::run_blocking;
use clotho_shared::profiles::Profiles;
use clotho_shared::secret_users::{SecretUser, SecretUsers};
use clotho_shared::variables::check_names_a_variable;
use clotho_shared::wire::{ChangeSecrets, Done, NameSecrets, SecretList, SecretNames, SecretRow, SetSecret};
use clotho_shared::{Home, Secret, bail_usage};

use super::Operations;

impl Operations {
    /// It goes by what the daemon last read, so it never waits for a keyring.
    pub async fn list_secrets(&self) -> Result<SecretList> {
        let session = self.session().await?;
        let home = self.home()?;
        let servers_file = self.servers_file()?;
        let variables = self.gateway.upstream().stored.load_full();

        Ok(run_blocking(|| {
            let users = SecretUsers::find(&home, Some(&self.client.folder), &servers_file);
            let names = variables.secrets.iter().map(|(name, _)| name);
            SecretList {
                stored: names.map(|name| SecretRow { name: name.into(), users: users.list(name) }).collect(),
                missing: missing_variables(session, &home),
                problem: variables.secrets_problem.clone(),
            }
        }))
    }

    pub async fn set_secret(&self, request: SetSecret) -> Result<Done> {
        // A name is shown from then on, so a value that was pasted there must not be stored as one.
        let name = request.name.trim();
        if check_names_a_variable("name", name).is_err() {
            bail_usage!("give a variable's name, of letters, digits and `_`, such as GITHUB_TOKEN, and not its value");
        }
        let value = Secret::new(request.value.expose().trim_end_matches(['\r', '\n']));
        value.refuse_empty()?;

        self.change_secrets(ChangeSecrets::Set { name: name.into(), value }).await?;
        Ok(Done {})
    }

    pub async fn change_secrets(&self, change: ChangeSecrets) -> Result<SecretNames> {
        self.gateway.refresh(false).await;
        let stored = Secrets::change(self.vault()?, change).await?;
        self.gateway.refresh(false).await;
        Ok(SecretNames { names: stored.secrets.iter().map(|(name, _)| name.into()).collect() })
    }

    pub async fn name_secrets(&self, request: NameSecrets) -> Result<SecretNames> {
        let mut stored = Secrets::read(self.vault()?).await?.secrets;
        let names = request.proposals.iter().map(|(preferred, value)| stored.reserve(preferred, value.expose()));
        Ok(SecretNames { names: names.collect() })
    }
}

/// A server that is switched off needs nothing.
fn missing_variables(session: &Session, home: &Home) -> Vec<SecretRow> {
    let mut missing: BTreeMap<String, Vec<SecretUser>> = BTreeMap::new();
    for server in session.servers().iter() {
        let Some(running) = server.running() else { continue };
        for variable in running.unset_variables() {
            missing.entry(variable).or_default().push(SecretUser::Server(server.name.clone()));
        }
    }

    let variables = session.model_variables();
    for (name, profile) in Profiles::load(&home.profiles()).unwrap_or_default().profiles {
        if let Some(variable) = profile.missing_key(&variables) {
            missing.entry(variable.into()).or_default().push(SecretUser::Profile(name));
        }
    }
    missing.into_iter().map(|(name, users)| SecretRow { name, users }).collect()
}
