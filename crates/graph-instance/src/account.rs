//! The ServiceAccounts that Graphs and definitions act as.

use std::fmt;

use k8s_openapi::api::{authentication::v1::SelfSubjectReview, core::v1::ServiceAccount};
use kube::{Api, api::PostParams};
use operator_shell::Shell;
use reconcile_core::{
    driver::{Context, Error, Query, Reader, Stop},
    object::{Key, Kind, Object},
};
use serde::Deserialize;
use tokio::sync::OnceCell;

use crate::{children::Reason, flags::Flags};

const USER_PREFIX: &str = "system:serviceaccount:";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Account(Key);

impl Account {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self(Key::new(Some(namespace), name))
    }

    pub fn of_user(user: &str) -> Option<Self> {
        let (namespace, name) = user.strip_prefix(USER_PREFIX)?.split_once(':')?;
        Some(Self::new(namespace, name))
    }

    pub fn key(&self) -> &Key {
        &self.0
    }

    pub fn namespace(&self) -> &str {
        self.0.namespace().unwrap_or_default()
    }

    pub fn user(&self) -> String {
        format!("{USER_PREFIX}{}:{}", self.namespace(), self.0.name())
    }

    /// Its arrival or deletion wakes the object of the pass.
    pub async fn exists(&self, context: &Context) -> Result<bool, Error> {
        let watched = context.watch(&Kind::of::<ServiceAccount>(), Query::Named(self.0.clone()));
        Ok(self.0.is_addressable() && !watched.read().await?.is_empty())
    }
}

impl fmt::Display for Account {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ServiceAccount {}", self.0)
    }
}

/// The account that a definition names.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct NamedAccount {
    #[serde(rename = "serviceAccountName")]
    name: String,
    #[serde(rename = "serviceAccountNamespace")]
    namespace: Option<String>,
}

impl NamedAccount {
    pub fn of(definition: &Object) -> Option<Self> {
        definition.spec().ok()
    }

    /// The account, if it is the same for every instance.
    pub fn shared(&self) -> Option<Account> {
        Some(Account::new(self.namespace.as_deref()?, &self.name))
    }

    pub fn for_instance(&self, instance: &Object) -> Account {
        let own = || Account::new(instance.namespace().unwrap_or_default(), &self.name);
        self.shared().unwrap_or_else(own)
    }
}

pub struct Accounts {
    shell: Shell,
    /// The controller's own, if it has one.
    own: OnceCell<Option<Account>>,
}

impl Accounts {
    pub fn new(shell: &Shell, flags: &Flags) -> Self {
        let namespace = flags.controller_namespace.as_deref().unwrap_or(shell.namespace());
        let own =
            flags.controller_service_account.as_ref().map(|it| Some(Account::new(namespace, it)));
        Self { shell: shell.clone(), own: OnceCell::new_with(own) }
    }

    /// Like [`act_as`](Self::act_as), for an account that must exist. The server does not check that.
    pub async fn require(
        &self,
        context: &Context,
        account: &Account,
    ) -> Result<Reader, Stop<Reason>> {
        if !account.exists(context).await? {
            return Err(Stop::Stalled(Reason::NoAccount, format!("{account} does not exist")));
        }
        self.act_as(account).await
    }

    pub async fn act_as(&self, account: &Account) -> Result<Reader, Stop<Reason>> {
        if self.is_own(account).await? {
            let why = format!("{account} is the controller's own, which nothing may act as");
            return Err(Stop::Stalled(Reason::NoGraph, why));
        }
        match self.shell.client_as(&account.user()) {
            Ok(client) => Ok(Reader::new(account.user(), client)),
            Err(error) => {
                let cause = std::error::Error::source(&error).map(ToString::to_string);
                let why = format!("cannot act as {account}: {}", cause.unwrap_or_default());
                Err(Stop::Stalled(Reason::NoAccount, why))
            }
        }
    }

    async fn is_own(&self, account: &Account) -> Result<bool, Error> {
        // A pod's account is in its own namespace, so for any other there is no need to ask.
        if !self.own.initialized() && account.namespace() != self.shell.namespace() {
            return Ok(false);
        }
        let ask = || async {
            let reviews: Api<SelfSubjectReview> = Api::all(self.shell.client());
            let review =
                reviews.create(&PostParams::default(), &SelfSubjectReview::default()).await?;
            let user = review.status.and_then(|status| status.user_info?.username);
            Ok::<_, Error>(user.as_deref().and_then(Account::of_user))
        };
        Ok(self.own.get_or_try_init(ask).await?.as_ref() == Some(account))
    }
}
