# shellcheck shell=bash
# moto, which stands in for AWS on loopback. It needs host.sh.
# shellcheck disable=SC2154

# start_moto PROGRAM: sets $moto to its address.
start_moto() {
  AWS_EC2_METADATA_DISABLED=true "$1" --host 127.0.0.1 --port 0 2>"$scratch/moto.log" >&2 &
  background+=($!)
  eventually grep 'Running on' "$scratch/moto.log"
  moto=$(grep -om1 'http://127.0.0.1:[0-9]*' "$scratch/moto.log")
}

# aws ACCOUNT SERVICE PATH [CURL_ARGUMENT...]: moto routes a call by its signature, but does not check it.
aws() {
  curl --silent --show-error --noproxy '*' "$moto$3" -H "x-moto-account-id: $1" \
    -H "Authorization: AWS4-HMAC-SHA256 Credential=none/20200101/us-east-1/$2/aws4_request" "${@:4}"
}

# iam ACCOUNT ACTION [PARAMETERS], for the account's one user.
iam() { aws "$1" iam / --fail -d "Version=2010-05-08&UserName=deployer&Action=$2&${3:-}"; }

# ssm ACCOUNT ACTION JSON
ssm() { aws "$1" ssm / -H 'Content-Type: application/x-amz-json-1.1' -H "X-Amz-Target: AmazonSSM.$2" -d "$3"; }

# element NAME: the text of that element in the XML on stdin.
element() { sed -n "s|.*<$1>\([^<]*\)<.*|\1|p"; }

# moto_override ROOT_MODULE: points its backend and provider at moto, and turns off what would ask AWS.
moto_override() {
  local checks='skip_credentials_validation = true
    skip_metadata_api_check     = true
    skip_requesting_account_id  = true
    max_retries                 = 1'
  cat >"$1/moto_override.tf" <<END
terraform {
  backend "s3" {
    bucket         = "states"
    region         = "us-east-1"
    use_lockfile   = true
    use_path_style = true
    endpoints      = { s3 = "$moto", sts = "$moto", iam = "$moto" }
    $checks
  }
}
provider "aws" {
  endpoints {
    iam = "$moto"
    ssm = "$moto"
    sts = "$moto"
  }
  $checks
}
END
}
