//! The Secret that `writeOutputsToSecret` asks for.

use reconcile_core::apply::Receipts;
use serde_json::json;

use super::Pass;
use crate::{
    api::{UpdateType, WrittenSecret, names},
    error::Halt,
    lookup::Holder,
    outputs::Outputs,
};

impl Pass<'_> {
    /// Writes the Secret, and deletes one that the spec no longer names.
    pub(super) async fn mirror_outputs(&mut self) -> Result<(), Halt<String>> {
        let cx = &self.controller.cx;
        let wanted = self.spec.write_outputs_to_secret.clone();
        let renamed = |written: &&WrittenSecret| {
            wanted.as_ref().is_none_or(|wanted| wanted.name != written.name)
        };
        if let Some(written) = self.status.written_secret.as_ref().filter(renamed) {
            let secret = self.lookup.object(&Holder::Secret.kind(), &written.name).await?;
            if let Some(secret) =
                secret.filter(|s| s.uid() == written.uid && s.is_controlled_by(self.stack))
            {
                cx.stacks.confirm_spec(self.stack).await?;
                cx.secrets.delete(&secret).await.map_err(Halt::of_request)?;
            }
            self.status.written_secret = None;
        }
        let Some(wanted) = wanted else { return Ok(()) };
        let Some(outputs) = self.present_outputs().await? else { return Ok(()) };
        if self
            .lookup
            .object(&Holder::Secret.kind(), &wanted.name)
            .await?
            .is_some_and(|s| s["immutable"] == true)
        {
            return Err(Halt::Blocked(format!(
                "Secret {:?} already exists, and is immutable",
                wanted.name
            )));
        }
        let recorded = self.status.written_secret.as_ref().map(|written| written.receipt.as_str());
        let mut receipts = Receipts::parse(recorded.unwrap_or_default());
        let mut children = self.children(&mut receipts);
        let labels =
            json!({names::STACK_COMPONENT_LABEL: "stack", names::STACK_LABEL: self.stack.name()});
        let secret = json!({"metadata": {"name": wanted.name, "labels": labels}, "data": outputs.plain_data(&wanted.outputs)});
        let written = children.apply(&cx.secrets, secret).await?;
        let uid = written.uid().to_owned();
        self.status.written_secret =
            Some(WrittenSecret { name: wanted.name, uid, receipt: receipts.to_string() });
        if written.is_terminating() {
            return Err(Halt::Blocked(format!(
                "{written} is being deleted, and a finalizer holds it"
            )));
        }
        Ok(())
    }

    /// `None` if they are not known, which must not empty the Secret.
    async fn present_outputs(&mut self) -> Result<Option<Outputs>, Halt<String>> {
        if let Some(name) = &self.status.outputs_secret {
            let secret = self.lookup.object(&Holder::Secret.kind(), name).await?;
            return Ok(secret.as_ref().map(Outputs::from_secret));
        }
        let updated = self
            .status
            .last_update
            .as_ref()
            .is_some_and(|last| last.succeeded() && last.kind == UpdateType::Up);
        Ok((updated && self.status.outputs.is_empty() && self.status.outputs_omitted.is_empty())
            .then(Outputs::default))
    }
}
