//! `decodingStrategy`, with the leniency of Go's base64 decoder.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, GeneralPurposeConfig},
};
use bytes::Bytes;
use keyfleet_api::external_secret::Decoding;

const LIKE_GO: GeneralPurposeConfig = GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true);
const STANDARD: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, LIKE_GO);
const URL_SAFE: GeneralPurpose = GeneralPurpose::new(&alphabet::URL_SAFE, LIKE_GO);

/// The error completes a sentence about the value.
pub(crate) fn decode(strategy: Decoding, value: Bytes) -> Result<Bytes, &'static str> {
    match strategy {
        Decoding::None => Ok(value),
        Decoding::Base64 => base64(&STANDARD, &value).ok_or("is not padded base64"),
        Decoding::Base64Url => base64(&URL_SAFE, &value).ok_or("is not padded URL-safe base64"),
        Decoding::Auto => {
            Ok(base64(&STANDARD, &value).or_else(|| base64(&URL_SAFE, &value)).unwrap_or(value))
        }
    }
}

fn base64(engine: &GeneralPurpose, text: &[u8]) -> Option<Bytes> {
    let unbroken: Vec<u8> = text.iter().copied().filter(|byte| !matches!(byte, b'\r' | b'\n')).collect();
    engine.decode(unbroken).ok().map(Bytes::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_and_spare_bits_are_ignored_but_padding_is_needed() {
        let decoded = |strategy, text: &'static str| decode(strategy, text.into()).ok();
        for text in ["aGk=", "aG\r\nk=\n", "aGl="] {
            assert_eq!(decoded(Decoding::Base64, text).unwrap(), "hi", "{text}");
        }
        for text in ["aGk", "aG k=", "aGk=aGk=", "-_-_"] {
            assert_eq!(decoded(Decoding::Base64, text), None, "{text}");
        }
        assert_eq!(decoded(Decoding::Base64Url, "+/+/"), None);
        for (text, expected) in
            [("+/+/", &b"\xfb\xff\xbf"[..]), ("-_-_", b"\xfb\xff\xbf"), ("aGk\n", b"aGk\n")]
        {
            assert_eq!(decoded(Decoding::Auto, text).unwrap(), expected, "{text}");
        }
    }
}
