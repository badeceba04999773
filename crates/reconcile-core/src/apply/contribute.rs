//! Setting some fields of an object that is someone else's.

use serde_json::{Value, json};

use super::{Applier, Error, Receipt, Receipts, prepare, secrets, send};
use crate::{
    fingerprint::{feed, feed_text},
    json, managed,
    object::{ApiError, Object, Objects, Patch},
};

/// The fields that one field manager keeps on an object which it neither creates nor deletes.
#[derive(Clone, Copy, Debug)]
pub struct Contribution<'a> {
    objects: &'a Objects,
    target: &'a Object,
    manager: &'a str,
    is_status: bool,
    confidential: bool,
}

impl<'a> Contribution<'a> {
    /// That of `manager` to `target`, which is one of `objects` and has its `managedFields`.
    pub fn new(objects: &'a Objects, target: &'a Object, manager: &'a str) -> Self {
        let confidential = send::is_secret(objects.kind());
        Self { objects, target, manager, is_status: false, confidential }
    }

    /// Says whether it goes through the status subresource. There it takes fields from other
    /// managers; anywhere else, a field that another has set differently is a conflict.
    #[must_use]
    pub fn to_status(self, is_status: bool) -> Self {
        Self { is_status, ..self }
    }

    /// As [`Apply::confidential`](super::Apply::confidential).
    #[must_use]
    pub fn confidential(self, confidential: bool) -> Self {
        Self { confidential: self.confidential || confidential, ..self }
    }

    /// The receipt among `receipts` which shows that `fields` are in place, if there is one.
    pub fn proven(
        &self,
        applier: &Applier,
        fields: &Value,
        receipts: &Receipts,
    ) -> Option<Receipt> {
        Some(self.receipt(applier, fields, self.target)).filter(|it| receipts.contains(it))
    }

    /// Sets `fields`, and gives up those that the manager set before. The request carries the
    /// target's UID, so it creates nothing.
    ///
    /// # Errors
    /// If the request fails, as it does on a conflict.
    pub async fn apply(&self, applier: &Applier, fields: &Value) -> Result<Receipt, Error> {
        let mut request = fields.clone();
        send::address(&mut request, self.objects.kind(), &self.target.key());
        prepare(&mut request, self.objects.kind(), None)?;
        match self.send(request.clone()).await {
            Ok(written) => Ok(self.receipt(applier, fields, &written)),
            Err(error) if self.confidential => {
                Err(error.map_cause(|cause| secrets::without_values(cause, &request)).into())
            }
            Err(error) => Err(error.into()),
        }
    }

    /// Gives up all of the manager's fields. The server removes those that nobody else has set.
    ///
    /// # Errors
    /// If the request fails.
    pub async fn withdraw(&self) -> Result<(), ApiError> {
        if !managed::applied_through(self.target, self.manager, self.is_status).is_null() {
            let mut request = json!({});
            send::address(&mut request, self.objects.kind(), &self.target.key());
            self.send(request).await?;
        }
        Ok(())
    }

    async fn send(&self, mut body: Value) -> Result<Object, ApiError> {
        json::set(&mut body, &["metadata", "uid"], self.target.uid().into());
        let patch = if self.is_status { Patch::ApplyStatus } else { Patch::ApplyUnforced };
        self.objects.patch(&self.target.key(), patch(self.manager, &body)).await
    }

    fn receipt(&self, applier: &Applier, fields: &Value, object: &Object) -> Receipt {
        let digest = applier.key.digest(|sink| {
            feed(sink, fields);
            feed_text(sink, object.uid());
            managed::feed_owned(sink, object, self.manager, self.is_status);
        });
        Receipt::of_contribution(self.objects.kind(), &object.key(), self.manager, &digest)
    }
}
