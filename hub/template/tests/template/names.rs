//! Which functions exist.

use keyfleet_template::Template;

/// Every function of ESO 2.9.
const NAMES: &str = "
    pkcs12key pkcs12keyPass pkcs12cert pkcs12certPass pemToPkcs12 pemToPkcs12Pass fullPemToPkcs12
    fullPemToPkcs12Pass pemTruststoreToPKCS12 pemTruststoreToPKCS12Pass filterPEM filterCertChain
    certSANs jwkPublicKeyPem jwkPrivateKeyPem toYaml fromYaml rsaDecrypt and or not eq ne lt le gt ge
    len index call print printf println html js urlquery slice hello abbrev abbrevboth trunc trim upper
    lower title untitle substr repeat trimall trimAll trimSuffix trimPrefix nospace initials swapcase
    shuffle snakecase camelcase kebabcase wrap wrapWith contains hasPrefix hasSuffix quote squote cat
    indent nindent replace plural toString split splitList splitn toStrings join sortAlpha ago date
    date_in_zone date_modify dateInZone dateModify duration durationRound htmlDate htmlDateInZone
    must_date_modify mustDateModify mustToDate now toDate unixEpoch atoi int64 int float64 seq toDecimal
    until untilStep add1 add sub div mod mul add1f addf subf divf mulf biggest max min maxf minf ceil
    floor round default empty coalesce all any ternary fail fromJson toJson toPrettyJson toRawJson
    mustFromJson mustToJson mustToPrettyJson mustToRawJson deepCopy mustDeepCopy typeOf typeIs
    typeIsLike kindOf kindIs deepEqual tuple list append push mustAppend mustPush prepend mustPrepend
    first mustFirst rest mustRest last mustLast initial mustInitial reverse mustReverse uniq mustUniq
    without mustWithout has mustHas mustSlice concat chunk mustChunk compact mustCompact dict get set
    unset hasKey pluck keys pick omit merge mergeOverwrite mustMerge mustMergeOverwrite values dig
    b64enc b64dec b32enc b32dec hexdec base dir clean ext isAbs osBase osClean osDir osExt osIsAbs
    urlParse urlJoin semver semverCompare sha1sum sha256sum sha512sum adler32sum bcrypt htpasswd
    genPrivateKey derivePassword buildCustomCert genCA genCAWithKey genSelfSignedCert
    genSelfSignedCertWithKey genSignedCert genSignedCertWithKey encryptAES decryptAES randBytes
    randAlphaNum randAlpha randAscii randNumeric randInt uuidv4 regexMatch mustRegexMatch regexFindAll
    mustRegexFindAll regexFind mustRegexFind regexReplaceAll mustRegexReplaceAll regexReplaceAllLiteral
    mustRegexReplaceAllLiteral regexSplit mustRegexSplit regexQuoteMeta";

fn exists(name: &str) -> bool {
    Template::parse(format!("{{{{ if false }}}}{{{{ {name} }}}}{{{{ end }}}}").as_bytes()).is_ok()
}

#[test]
fn every_function_of_eso_exists() {
    let missing: Vec<_> = NAMES.split_whitespace().filter(|name| !exists(name)).collect();
    assert_eq!(missing, [""; 0]);
}

#[test]
fn nothing_reaches_the_environment_or_the_network() {
    for name in ["env", "expandenv", "getHostByName"] {
        assert!(!exists(name), "{name}");
    }
}
