subroutine scale(count, values) bind(c)
  integer, value :: count
  real :: values(count)
  character(8) :: text = "2.0"
  real :: factor
  read (text, *) factor
  values = values * factor
end subroutine
