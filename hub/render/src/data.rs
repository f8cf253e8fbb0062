//! From the replies of the stores to one map of keys and values.

use bytes::Bytes;
use keyfleet_api::{
    Invalid,
    external_secret::{DataFromEntry, Decoding, DeletionPolicy, ExternalSecretSpec, NullBytePolicy},
    lookup::Found,
    value::{SecretData, SecretValue},
};

use crate::{
    decoding::decode,
    quoted,
    rewrite::Keys,
    runner::{Data, Runner},
};

pub(crate) fn assemble(
    spec: &ExternalSecretSpec,
    replies: Vec<Found>,
    generated: &[SecretData],
    runner: &mut Runner,
) -> Result<Data, Invalid> {
    if replies.len() + generated.len() != spec.data_from.len() + spec.data.len() {
        return Err(Invalid::new("spec", "the replies do not match the sources"));
    }
    let skip = |field: String, reply| match reply {
        Found::Absent(why) if spec.target.deletion_policy == DeletionPolicy::Retain => {
            Err(Invalid::new(field, why))
        }
        Found::Absent(_) => Ok(()),
        _ => Err(Invalid::new(field, "the reply does not match the source")),
    };
    let (mut replies, mut generated) = (replies.into_iter(), generated.iter().cloned().map(Found::Map));
    let mut data = Data::new();
    for (index, entry) in spec.data_from.iter().enumerate() {
        let field = format!("spec.dataFrom[{index}]");
        let reply = if entry.generator().is_some() { generated.next() } else { replies.next() };
        match reply.ok_or_else(|| Invalid::new(&field, "has no reply"))? {
            Found::Map(map) => data.extend(prepare_map(&field, entry, map, runner)?),
            other => skip(field, other)?,
        }
    }
    for ((index, entry), reply) in spec.data.iter().enumerate().zip(replies) {
        let field = format!("spec.data[{index}]");
        match reply {
            Found::Value(value) => {
                let value = take(&field, &entry.secret_key, &value, runner)?;
                let to = &entry.remote_ref;
                let value = prepare_value(value, to.decoding_strategy, to.null_byte_policy)
                    .map_err(|flaw| Invalid::new(field, format!("the value {flaw}")))?;
                data.insert(entry.secret_key.clone(), value);
            }
            other => skip(field, other)?,
        }
    }
    Ok(data)
}

pub(crate) fn prepare_map(
    field: &str,
    entry: &DataFromEntry,
    map: SecretData,
    runner: &mut Runner,
) -> Result<Data, Invalid> {
    let (conversion, decoding, null_bytes) = match (&entry.extract, &entry.find) {
        (Some(to), _) => (to.conversion_strategy, to.decoding_strategy, to.null_byte_policy),
        (_, Some(find)) => (find.conversion_strategy, find.decoding_strategy, find.null_byte_policy),
        (None, None) => Default::default(),
    };
    let taken =
        map.into_iter().map(|(key, value)| take(field, &key, &value, runner).map(|value| (key, value)));
    let mut keys = Keys::new(taken.collect::<Result<_, _>>()?);
    if entry.rewrite.is_empty() {
        keys.convert(conversion);
    }
    for (step, rewrite) in entry.rewrite.iter().enumerate() {
        keys = keys.rewrite(&format!("{field}.rewrite[{step}]"), rewrite, runner)?;
    }
    let prepare = |(key, value): (String, Bytes)| match prepare_value(value, decoding, null_bytes) {
        Ok(value) => Ok((key, value)),
        Err(flaw) => Err(Invalid::new(field, format!("the value of key {} {flaw}", quoted(&key)))),
    };
    keys.finish(field)?.into_iter().map(prepare).collect()
}

fn take(field: &str, key: &str, value: &SecretValue, runner: &mut Runner) -> Result<Bytes, Invalid> {
    runner.charge(field, key.len() + value.expose().len())?;
    Ok(Bytes::copy_from_slice(value.expose()))
}

pub(crate) fn prepare_value(
    value: Bytes,
    decoding: Decoding,
    null_bytes: NullBytePolicy,
) -> Result<Bytes, &'static str> {
    match decode(decoding, value)? {
        value if null_bytes == NullBytePolicy::Fail && value.contains(&0) => {
            Err("holds a null byte, and nullBytePolicy is Fail")
        }
        value => Ok(value),
    }
}
