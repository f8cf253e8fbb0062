//! The text form of a join token.

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;

use crate::v1::JoinToken;

const PREFIX: &str = "kf1.";

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("the join token is damaged or cut short; get one from `keyfleet cluster token`")]
pub struct MalformedToken;

impl JoinToken {
    pub fn to_text(&self) -> String {
        format!("{PREFIX}{}", URL_SAFE_NO_PAD.encode(self.encode_to_vec()))
    }

    /// Ignores a byte order mark and white space around the token, as a file may have them.
    pub fn from_text(text: &str) -> Result<Self, MalformedToken> {
        let encoded =
            text.trim_start_matches('\u{feff}').trim().strip_prefix(PREFIX).ok_or(MalformedToken)?;
        let bytes = URL_SAFE_NO_PAD.decode(encoded).map_err(|_| MalformedToken)?;
        // The secret is the last field, so a token that has it is whole.
        Self::decode(bytes.as_slice()).ok().filter(|token| !token.secret.is_empty()).ok_or(MalformedToken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn token() -> JoinToken {
        JoinToken {
            hub_url: "https://hub:1".into(),
            ca: vec![1; 9],
            cluster: "eu".into(),
            secret: vec![2; 32],
        }
    }

    #[test]
    fn a_token_saved_on_windows_reads_like_a_clean_one() {
        assert_eq!(JoinToken::from_text(&format!("\u{feff}{}\r\n", token().to_text())), Ok(token()));
    }

    #[test]
    fn a_token_cut_anywhere_is_refused() {
        let text = token().to_text();
        for length in 0..text.len() {
            assert_eq!(JoinToken::from_text(&text[..length]), Err(MalformedToken), "{length}");
        }
    }
}
