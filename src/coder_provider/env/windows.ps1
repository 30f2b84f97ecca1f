# Downloads the Coder agent and starts it.

$ErrorActionPreference = "Stop"
# Drawing progress slows the download many times over.
$ProgressPreference = "SilentlyContinue"

$env:CODER_AGENT_URL = "${ACCESS_URL}"
$env:CODER_AGENT_AUTH = "${AUTH_TYPE}"
$url = "${ACCESS_URL}bin/coder-windows-@ARCH@.exe"

try {
    # VS Code Remote works only below a process of this name.
    $binary = Join-Path $env:TEMP "sshd.exe"

    # Older releases of Windows do not offer TLS 1.2 unless asked. Zero leaves the choice to the system.
    if ([int][Net.ServicePointManager]::SecurityProtocol -ne 0) {
        [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
    }

    while ($true) {
        try {
            Invoke-WebRequest -UseBasicParsing -Uri $url -OutFile $binary
            break
        } catch {
            Write-Output "coder bootstrap: cannot download $url ($_); trying again in 30 seconds"
            Start-Sleep -Seconds 30
        }
    }

    $version = & $binary --version | Out-String
    if ($version -cnotmatch "Coder") {
        throw "$url is not the Coder agent; --version printed: $version"
    }

    # A container ends with its first process, whereas a machine must go on booting.
    $control = Get-ItemProperty -Path "HKLM:\SYSTEM\CurrentControlSet\Control"
    if ($control.PSObject.Properties["ContainerType"]) {
        Start-Process -FilePath $binary -ArgumentList "agent" -NoNewWindow -Wait
    } else {
        Start-Process -FilePath $binary -ArgumentList "agent" -WindowStyle Hidden
    }
} catch {
    Write-Output "coder bootstrap: $_"
    Write-Output "coder bootstrap: the agent did not start; waiting 24 hours so that this machine can be inspected"
    Start-Sleep -Seconds 86400
    exit 1
}
