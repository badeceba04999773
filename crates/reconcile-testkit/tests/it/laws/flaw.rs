//! The ways in which the toy can be broken, law by law.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
pub enum Flaw {
    RestampsStatus,
    RewritesStatusOnStart,
    UpdatesBucketOnStart,
    StopsAfterRestart,

    ListsEveryPartEver,
    LeavesARecordOfEachEdit,
    LabelsMetricsByGeneration,
    KeepsMetricsOfTheDeleted,

    PrunesByLabel,
    PrunesByName,
    AdoptsByLabel,
    TearsDownByLabel,
    OverwritesANamesake,
    TakesFromAnotherController,
    TakesLabelsForProof,
    IsReadyBesideANamesake,
    TearsDownFromItsCache,
    PrunesFromItsCache,

    DeletesWithTheSecret,
    ReadsBeforeDeleting,
    IgnoresAFailedDelete,
    HidesAFailedDelete,
    DeletesAnotherBucket,

    MissesDeletedChildren,
    TrustsItsRecord,
    TakesAnErrorForAbsence,

    AnnotatesWithAHash,
    QuotesTheSecretInErrors,
    LogsTheSecret,
    LabelsMetricsWithTheSecret,
    PassesTheSecretAsAnArgument,
    ReadsWithTheSecret,

    RecordsAfterCreating,

    PrunesByAnAnnotation,
    RemembersBucketsByName,
    NamesBucketsByUid,
    TrustsACopiedAnnotation,
    TakesATypoForNoParts,
    DisownsRestoredParts,
    KeepsRestoredFields,
    TrustsItsWatches,

    IgnoresAFailedBucket,
    IgnoresARefusedPart,
    IsReadyBeforeTheWork,
    HidesTheCause,
    StaysReady,
    CountsATerminatingPart,
}
