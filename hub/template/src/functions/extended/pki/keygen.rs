//! Makes keys from the render's seed.
//!
//! A library's own generator may use its random bytes differently in its next version, which would
//! replace every key on upgrade. So each prime here is simply the first one after a drawn number.

use std::sync::LazyLock;

use bytes::Bytes;
use crypto_bigint::modular::{BoxedMontyForm, BoxedMontyParams};
use crypto_bigint::{BoxedUint, Limb, NonZero, Odd, Resize};
use crypto_primes::{Flavor, is_prime};

use super::key::{self, Key, P256};
use super::pem;
use crate::env::Env;
use crate::error::Result;
use crate::functions::Table;
use crate::functions::extended::{cost, random};

const RSA_EXPONENT: u32 = 65537;
const FAILED: &str = "no key could be generated";

static SMALL_PRIMES: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let mut is_composite = vec![false; 1 << 16];
    for factor in 2..1 << 8 {
        is_composite.iter_mut().skip(factor * factor).step_by(factor).for_each(|mark| *mark = true);
    }
    (2..1 << 16).filter(|number| !is_composite[*number as usize]).collect()
});

pub(super) fn register(table: &mut Table) {
    table.with_env("genPrivateKey", generate);
}

fn generate(env: &mut Env<'_>, kind: Bytes) -> Result<Vec<u8>> {
    env.budget.crypto(cost::SMALL_KEY)?;
    let key = match &*kind {
        b"" | b"rsa" => Some(rsa::<256>(env, cost::RSA_4096_KEY)?),
        b"ecdsa" => std::iter::repeat_with(|| Key::ec(&P256, &random::bytes::<32>(env))).flatten().next(),
        b"ed25519" => Key::ed25519(&random::bytes::<32>(env)),
        b"dsa" => {
            env.budget.crypto(cost::DSA_KEY)?;
            if env.budget.rehearsing {
                return Ok(Vec::new());
            }
            return Ok(pem::encode("DSA PRIVATE KEY", &dsa(env).ok_or(FAILED)?));
        }
        // ESO's result, too, is this text.
        _ => return Ok([b"Unknown type ", &*kind].concat()),
    };
    Ok(key.ok_or(FAILED)?.to_pem())
}

pub(super) fn rsa_2048(env: &mut Env<'_>) -> Result<Key> {
    rsa::<128>(env, cost::RSA_2048_KEY)
}

fn rsa<const PRIME_BYTES: usize>(env: &mut Env<'_>, price: usize) -> Result<Key> {
    env.budget.crypto(price)?;
    if env.budget.rehearsing {
        return Ok(Key::ec(&P256, &[1; 32]).ok_or(FAILED)?);
    }
    let mut prime = || {
        let mut primes = primes_from(draw::<PRIME_BYTES>(env), BoxedUint::from(2_u32));
        primes.find(|prime| remainder(prime, RSA_EXPONENT) != 1).ok_or(FAILED)
    };
    let key = rsa::PrivateKey::from_p_q(prime()?, prime()?, RSA_EXPONENT.into());
    Ok(key.ok().and_then(Key::rsa).ok_or(FAILED)?)
}

/// A 2048-bit p and a 256-bit q, in OpenSSL's form.
fn dsa(env: &mut Env<'_>) -> Option<Vec<u8>> {
    let (one, two) = (BoxedUint::one(), BoxedUint::from(2_u32));
    let q = primes_from(draw::<32>(env), two.clone()).next()?;
    let wide_q = NonZero::new(q.clone().resize(2048)).into_option()?;
    let step = NonZero::new(wide_q.wrapping_add(&*wide_q)).into_option()?;
    let start = draw::<256>(env);
    let p = primes_from(start.wrapping_sub(start.rem(&step)).wrapping_add(&one), step.get()).next()?;
    let modulus = BoxedMontyParams::new(Odd::new(p.clone()).into_option()?);
    let g = BoxedMontyForm::new(two.resize(2048), &modulus).pow(&p.wrapping_sub(&one).div_rem(&wide_q).0);
    let x = std::iter::repeat_with(|| BoxedUint::from_be_slice_vartime(&random::bytes::<32>(env)))
        .find(|x| *x > one && *x < q)?;
    Some(key::integers(&[&BoxedUint::zero(), &p, &q, &g.retrieve(), &g.pow(&x).retrieve(), &x]))
}

/// An odd number with its top two bits set, so that a product of two has twice as many bits.
fn draw<const BYTES: usize>(env: &mut Env<'_>) -> BoxedUint {
    let mut bytes: [u8; BYTES] = random::bytes(env);
    bytes[0] |= 0xc0;
    bytes[BYTES - 1] |= 1;
    BoxedUint::from_be_slice_vartime(&bytes)
}

fn remainder(number: &BoxedUint, divisor: u32) -> u64 {
    NonZero::new(Limb::from(divisor))
        .into_option()
        .map_or(0, |divisor| u64::from(number.rem_limb(divisor).0 as u32))
}

/// The primes among `start`, `start + step` and so on. Trial division spares most the full test.
fn primes_from(start: BoxedUint, step: BoxedUint) -> impl Iterator<Item = BoxedUint> {
    let residues: Vec<_> = SMALL_PRIMES
        .iter()
        .map(|prime| (remainder(&start, *prime), remainder(&step, *prime), u64::from(*prime)))
        .collect();
    std::iter::successors(Some(start), move |last| Some(last.wrapping_add(&step)))
        .zip(0_u64..)
        .filter(move |(_, index)| {
            residues.iter().all(|(start, step, prime)| (start + index * step) % prime != 0)
        })
        .map(|(candidate, _)| candidate)
        .filter(|candidate| is_prime(Flavor::Any, candidate))
}
