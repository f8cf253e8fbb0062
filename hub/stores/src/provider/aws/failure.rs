//! What AWS's errors mean. Their codes are relayed, never their messages.

use aws_smithy_runtime_api::client::{orchestrator::HttpResponse, result::SdkError};
use aws_smithy_types::error::metadata::ProvideErrorMetadata;
use reqwest::header::{HeaderMap, HeaderName};

use crate::{
    Error, ErrorKind,
    error::{Failure, error_code},
    http::{failure_of_status, retry_after},
};

pub(super) fn scheduled_for_deletion() -> Failure {
    Failure::request(ErrorKind::Restorable, "the secret is scheduled for deletion")
}

/// A failed call.
pub(super) struct Refusal {
    pub failure: Failure,
    /// Without `Exception`. Empty if the reply was not one of AWS's.
    pub code: String,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        refusal.failure
    }
}

impl Refusal {
    pub fn of<E>(operation: &str, error: &SdkError<E, HttpResponse>) -> Self
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        let Some(reply) = error.raw_response() else {
            let unsent =
                || Failure::request(ErrorKind::Invalid, format!("{operation}: the SDK made no request"));
            return Self { failure: Failure::inside(error).unwrap_or_else(unsent), code: String::new() };
        };
        let code = error.code().and_then(error_code).unwrap_or_default();
        let is_deleted = error
            .message()
            .is_some_and(|text| text.contains("marked for deletion") || text.contains("marked deleted"));
        Self::of_reply(operation, reply, code, is_deleted)
    }

    fn of_reply(operation: &str, reply: &HttpResponse, code: &str, is_deleted: bool) -> Self {
        let status = reply.status().as_u16();
        let header = |(name, value): (&str, &str)| HeaderName::try_from(name).ok().zip(value.parse().ok());
        let retry_after = retry_after(&HeaderMap::from_iter(reply.headers().iter().filter_map(header)));
        let message = match code {
            "" => format!("{operation}: got HTTP {status} with a reply that is not AWS's"),
            code => format!("{operation}: AWS answered {code}"),
        };
        let store = |kind| Failure::Store { error: Error::new(kind, &message), retry_after };
        let code = code.trim_end_matches("Exception");
        let failure = match code {
            "Throttling" | "Throttled" | "RequestThrottled" | "TooManyRequests" | "RequestLimitExceeded" => {
                store(ErrorKind::Throttled)
            }
            "ExpiredToken"
            | "IncompleteSignature"
            | "InvalidClientTokenId"
            | "InvalidIdentityToken"
            | "InvalidSignature"
            | "MissingAuthenticationToken"
            | "RequestExpired"
            | "SignatureDoesNotMatch"
            | "UnrecognizedClient"
            | "IDPRejectedClaim" => store(ErrorKind::Denied),
            "IDPCommunicationError" => store(ErrorKind::Unavailable),
            // It is about one parameter, though its status is 429.
            "TooManyUpdates" => Failure::request(ErrorKind::Throttled, &message),
            "" if !matches!(status, 401 | 403 | 429) => store(ErrorKind::Unavailable),
            _ if !matches!(status, 400 | 404) => failure_of_status(status, retry_after, message.clone()),
            "ResourceNotFound" | "ParameterNotFound" | "InvalidResourceId" => {
                Failure::request(ErrorKind::Absent, "no such secret")
            }
            "InvalidRequest" | "InvalidParameter" if is_deleted => scheduled_for_deletion(),
            "AccessDenied" | "NotAuthorized" | "DecryptionFailure" | "EncryptionFailure" | "InvalidKeyId" => {
                Failure::request(ErrorKind::Denied, &message)
            }
            _ => Failure::request(ErrorKind::Invalid, &message),
        };
        Self { failure, code: code.to_owned() }
    }

    /// For a check. Any answer about the secret shows that AWS took the credential.
    pub fn unless_about_the_secret(self) -> Result<(), Failure> {
        match self.failure {
            Failure::Request(_) if !self.code.is_empty() => Ok(()),
            failure => Err(failure.of_whole_store()),
        }
    }

    pub fn never_absent(self) -> Failure {
        self.failure.never_absent()
    }
}
