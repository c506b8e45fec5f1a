//! One suite, run on the simulated stores and on the real ones.

mod bucket;
mod lake;
mod served;

/// Makes each check two tests, which give it `$simulated` and `$real`.
macro_rules! on_both {
    ($simulated:expr, $real:expr; $($check:ident),* $(,)?) => {
        mod simulated {
            use super::*;
            $(#[tokio::test]
            async fn $check() {
                super::$check($simulated).await;
            })*
        }

        mod real {
            use super::*;
            $(#[tokio::test]
            async fn $check() {
                super::$check($real).await;
            })*
        }
    };
}
use on_both;
