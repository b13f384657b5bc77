//! A refusal, with the HTTP status that fits its cause.

use aide::OperationOutput;
use aide::generate::GenContext;
use aide::openapi::{self, Operation};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use fieldmill_core::{ExtractorError, Refusal};
use fieldmill_engine::PrepareError;
use fieldmill_fleet::FleetError;
use schemars::JsonSchema;
use serde::Serialize;

/// The request was refused.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    /// The cause, and what to do about it.
    pub error: String,
}

pub type Result<T> = std::result::Result<T, ApiError>;

impl ApiError {
    pub fn new(status: StatusCode, cause: impl ToString) -> Self {
        Self { status, error: cause.to_string() }
    }

    pub fn invalid(cause: impl ToString) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }

    pub fn missing(cause: impl ToString) -> Self {
        Self::new(StatusCode::NOT_FOUND, cause)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let challenge = (self.status == StatusCode::UNAUTHORIZED).then_some([(header::WWW_AUTHENTICATE, "Bearer")]);
        (self.status, challenge, axum::Json(self)).into_response()
    }
}

impl OperationOutput for ApiError {
    type Inner = Self;

    fn inferred_responses(
        context: &mut GenContext,
        operation: &mut Operation,
    ) -> Vec<(Option<openapi::StatusCode>, openapi::Response)> {
        // With no status, it is the response for every status that has no other.
        axum::Json::<Self>::operation_response(context, operation)
            .into_iter()
            .map(|response| (None, response))
            .collect()
    }
}

impl From<FleetError> for ApiError {
    fn from(error: FleetError) -> Self {
        let status = match &error {
            error if error.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
            FleetError::UnknownBatch(_) | FleetError::UnknownExtractor(_) => StatusCode::NOT_FOUND,
            FleetError::Extractor(_) => StatusCode::BAD_REQUEST,
            FleetError::Settings(_) | FleetError::Unreadable { .. } | FleetError::Output(_) => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
            _ => StatusCode::CONFLICT,
        };
        Self::new(status, error)
    }
}

impl From<ExtractorError> for ApiError {
    fn from(error: ExtractorError) -> Self {
        Self::invalid(error)
    }
}

impl From<PrepareError> for ApiError {
    fn from(error: PrepareError) -> Self {
        Self::invalid(error)
    }
}

impl From<Box<Refusal>> for ApiError {
    fn from(refusal: Box<Refusal>) -> Self {
        Self::invalid(refusal.failure.message)
    }
}
